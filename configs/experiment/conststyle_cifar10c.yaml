title: "ConstStyle: CIFAR-10-C"
runs:
  - dataset: cifar10c
    method: [erm, mixstyle, dsu, csu, conststyle]
tables:
  - columns: severity
  - {rows: part, columns: method}
