title: "ConstStyle: re-identification"
runs:
  - dataset: reid
    recipe: conststyle_reid
    method: [erm, mixstyle, dsu, csu, conststyle]
tables:
  - {metric: [mAP, R1, R5, R10], published: false}
