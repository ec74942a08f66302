title: "CSU: the spread over 20 seeds on PACS"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - {dataset: pacs, recipe: csu_pacs, method: csu, method.alpha: 0.3}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
tables:
  - plot: distribution
published: [csu-stability-pacs]
