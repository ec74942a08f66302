title: "CSU, Table 3: Camelyon17"
runs:
  - dataset: camelyon17
    method: [erm, mixstyle, padain, dsu, csu]
published: [csu-table3-camelyon17]
