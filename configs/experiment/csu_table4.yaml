title: "CSU, Table 4: re-identification"
settings: {eval.oracle: true}
runs:
  - dataset: reid
    backbone: [resnet50, osnet]
    method: [erm, random_erase, dropblock, mixstyle, padain, dsu, csu]
tables:
  - metric: [mAP, R1, R5, R10]
  - {rule: all, rows: [target, method], columns: rule, metric: [mAP, R1, R5, R10], published_as: column, baseline: null}
published: [csu-table4-reid]
