title: "ConstStyle: PACS with one, two and three domains held out"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - dataset: pacs
    holdout: [1, 2]
    method: [erm, crossgrad, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
  # With one source, CrossGrad has no domains to tell apart, and is ERM.
  - dataset: pacs
    holdout: 3
    method: [erm, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
