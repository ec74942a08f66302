title: "CSU, Table 4: re-identification"
runs:
  - dataset: reid
    backbone: [resnet50, osnet]
    method: [erm, random_erase, dropblock, mixstyle, padain, dsu, csu]
tables:
  - metric: [mAP, R1, R5, R10]
published: [csu-table4-reid]
