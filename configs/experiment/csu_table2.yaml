title: "CSU, Table 2: Office-Home"
settings: {eval.oracle: true}
runs:
  - dataset: office_home
    method: [erm, mixup, crossgrad, manifold_mixup, cutmix, rsc, l2a_ot, mixstyle, dsu, csu]
tables:
  - {rule: source_val}
  - {rule: all, rows: [target, method], columns: rule, published_as: column, baseline: null}
published: [csu-table2-office_home]
