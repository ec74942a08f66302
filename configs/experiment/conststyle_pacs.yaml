title: "ConstStyle: PACS with one, two and three domains held out"
runs:
  - dataset: pacs
    holdout: [1, 2, 3]
    method: [erm, crossgrad, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
