title: Test-time adaptation on CIFAR-10 with generated corruptions
runs:
  - {dataset: cifar10c, method: erm, adapt: [none, bn, tent, t3a], precision: bf16}
tables:
  - {published: false, baseline: null, rows: [method, adapt], columns: severity}
