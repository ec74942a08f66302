title: "ConstStyle, Table 7: Digit5 with two and three domains held out"
settings: {eval.oracle: true}
runs:
  - dataset: digit5
    holdout: [2, 3]
    method: [erm, crossgrad, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
tables:
  - {rule: source_val}
  - {rule: all, rows: [target, method], columns: rule, published_as: column, baseline: null}
published: [conststyle-table7-digit5-two-unseen, conststyle-table7-digit5-three-unseen]
