title: "ConstStyle, Table 9: the number of clusters"
runs:
  - dataset: [pacs, digit5]
    method: conststyle
    method.clusters: [1, 2, 3, 4, 5]
tables:
  - {rows: dataset, columns: method.clusters, plot: lines}
published: [conststyle-table9-clusters]
