title: "PACS: ConstStyle's alpha, as in its Table 11"
seeds: [0, 1, 2]
runs:
  - dataset: pacs
    method: conststyle
    method.alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
tables:
  - {published: false, rows: target, columns: method.alpha, plot: lines}
