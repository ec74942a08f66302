title: "CSU, Table 1: PACS"
settings: {eval.oracle: true}
runs:
  - dataset: pacs
    recipe: csu_pacs
    method: [erm, mixup, manifold_mixup, cutmix, jigen, rsc, l2a_ot, sagnet, padain, mixstyle, dsu, csu]
tables:
  - {rule: source_val}
  - {rule: all, rows: [target, method], columns: rule, published_as: column, baseline: null}
published: [csu-table1-pacs]
