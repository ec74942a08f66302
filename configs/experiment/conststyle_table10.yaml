title: "ConstStyle, Table 10: the batch size"
settings: {eval.oracle: true}
runs:
  - dataset: pacs
    method: conststyle
    train.batch_size: [8, 16, 32, 64, 128, 256]
tables:
  - {rows: dataset, columns: train.batch_size, plot: lines}
  - {rule: all, rows: train.batch_size, columns: rule, published_as: column, baseline: null}
published: [conststyle-table10-batch_size]
