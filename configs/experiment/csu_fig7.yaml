title: "CSU, Figure 7: the batch size"
settings:
  eval.oracle: true    # so that it shares runs with the paper's tables
  method: csu
  method.alpha: 0.3
  train.batch_size: [16, 32, 64, 128, 256, 512]
runs:
  - {dataset: pacs, recipe: csu_pacs}
  - {dataset: office_home}
tables:
  - {rows: dataset, columns: train.batch_size, plot: lines, published: false}
