title: Test-time adaptation on CIFAR-10 with generated corruptions
seeds: [1]    # seed 0 belongs to cifar10.yaml, whose weights were not kept
runs:
  - {dataset: cifar10c, dataset.corruptions: generated, method: erm, adapt: [none, bn, tent, t3a]}
tables:
  - {published: false, baseline: null, rows: [method, adapt], columns: severity}
