title: "CSU, Figure 5: the insert positions"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - {dataset: pacs, recipe: csu_pacs, method: erm}
  - {dataset: office_home, method: erm}
  - &csu
    dataset: office_home
    method: csu
    method.alpha: 0.3
    method.positions:
      - [0, 1]
      - [1, 2]
      - [2, 3]
      - [3, 4]
      - [4, 5]
      - [0, 1, 2]
      - [1, 2, 3]
      - [2, 3, 4]
      - [3, 4, 5]
      - [0, 1, 2, 3]
      - [1, 2, 3, 4]
      - [2, 3, 4, 5]
      - [0, 1, 2, 3, 4]
      - [1, 2, 3, 4, 5]
      - [0, 1, 2, 3, 4, 5]
  - {<<: *csu, dataset: pacs, recipe: csu_pacs}
tables:
  - {rows: method.positions, columns: dataset, plot: bars, plot_along: method.positions, published: false}
