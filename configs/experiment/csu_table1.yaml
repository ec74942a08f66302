title: "CSU, Table 1: PACS"
runs:
  - dataset: pacs
    recipe: csu_pacs
    method: [erm, mixup, manifold_mixup, cutmix, jigen, rsc, l2a_ot, sagnet, padain, mixstyle, dsu, csu]
published: [csu-table1-pacs]
