title: "CSU: the insert positions in re-identification"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - {dataset: reid, method: erm}
  - dataset: reid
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
tables:
  - {rows: method.positions, metric: [mAP, R1], plot: bars, plot_along: method.positions, published: false}
