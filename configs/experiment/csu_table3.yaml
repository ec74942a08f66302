title: "CSU, Table 3: Camelyon17"
settings: {eval.oracle: true}
runs:
  - dataset: camelyon17
    method: [erm, mixstyle, padain, dsu, csu]
tables:
  - {rule: source_val}
  - {rule: all, rows: [target, method], columns: rule, published_as: column, baseline: null}
published: [csu-table3-camelyon17]
