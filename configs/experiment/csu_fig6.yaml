title: "CSU, Figure 6: alpha"
settings:
  eval.oracle: true    # so that it shares runs with the paper's tables
  method: csu
  method.alpha: [0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9]
runs:
  - {dataset: pacs, recipe: csu_pacs}
  - {dataset: office_home}
tables:
  - {rows: dataset, columns: method.alpha, plot: lines, published: false}
