title: "ConstStyle: Digit5"
runs:
  - dataset: digit5
    method: [erm, crossgrad, mixup, cutmix, efdmix, ridg, mixstyle, dsu, csu, conststyle]
