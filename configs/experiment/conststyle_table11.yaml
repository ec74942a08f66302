title: "ConstStyle, Table 11: alpha"
runs:
  - dataset: [pacs, digit5]
    method: conststyle
    method.alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
tables:
  - {rows: dataset, columns: method.alpha, plot: lines}
published: [conststyle-table11-alpha]
