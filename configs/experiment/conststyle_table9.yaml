title: "ConstStyle, Table 9: the number of clusters"
settings: {eval.oracle: true}
runs:
  - dataset: [pacs, digit5]
    method: conststyle
    method.clusters: [1, 2, 3, 4, 5]
tables:
  - {rows: dataset, columns: method.clusters, plot: lines}
  - {rule: all, rows: method.clusters, columns: rule, published_as: column, baseline: null}
published: [conststyle-table9-clusters]
