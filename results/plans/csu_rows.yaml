title: "CSU, Table 1: the rows of ERM and CSU, and ConstStyle by the same recipe"
settings: {dataset: pacs, recipe: csu_pacs, backbone.weights: tv_in1k, eval.oracle: true}
runs:
  - method: [erm, csu, conststyle]
tables:
  - {rule: all, rows: [method, rule], columns: target, baseline: null, plot: curves}
published: [csu-table1-pacs]
