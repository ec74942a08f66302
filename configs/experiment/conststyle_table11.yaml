title: "ConstStyle, Table 11: alpha"
settings: {eval.oracle: true}
runs:
  - dataset: [pacs, digit5]
    method: conststyle
    method.alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
tables:
  - {rows: dataset, columns: method.alpha, plot: lines}
  # The oracle is scored at method.selection_alpha, so only that row has one.
  - {rule: all, rows: method.alpha, columns: rule, published_as: column, baseline: null}
published: [conststyle-table11-alpha]
