title: "CSU, Table 2: Office-Home"
runs:
  - dataset: office_home
    method: [erm, mixup, crossgrad, manifold_mixup, cutmix, rsc, l2a_ot, mixstyle, dsu, csu]
published: [csu-table2-office_home]
