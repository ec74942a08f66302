title: "CSU, Figure 2: the correlation of style statistics in a pretrained network"
trains: false
runs:
  - {dataset: pacs, recipe: csu_pacs, method: erm}
analysis: style_correlation
