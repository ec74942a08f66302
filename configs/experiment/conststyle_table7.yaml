title: "ConstStyle, Table 7: Digit5 with two and three domains held out"
runs:
  - dataset: digit5
    holdout: [2, 3]
    method: [erm, crossgrad, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
published: [conststyle-table7-digit5-two-unseen, conststyle-table7-digit5-three-unseen]
