title: "CSU, Table 1: PACS with sketch held out, under every selection rule"
settings: {dataset: pacs, recipe: csu_pacs, target: sketch, backbone.weights: tv_in1k, eval.oracle: true}
runs:
  - method: [erm, csu, conststyle]
tables:
  - {rule: all, columns: rule, published_as: column, baseline: null, plot: curves}
published: [csu-table1-pacs]
