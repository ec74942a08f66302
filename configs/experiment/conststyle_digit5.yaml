title: "ConstStyle: Digit5"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - dataset: digit5
    method: [erm, crossgrad, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
