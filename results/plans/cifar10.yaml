title: CIFAR-10 with generated corruptions
runs:
  - dataset: cifar10c
    dataset.corruptions: generated
    method: [erm, mixstyle, dsu, csu, conststyle]
tables:
  - {published: false, columns: severity}
