name: coral
display_name: CORAL
_target_: dgbench.methods.coral.CORAL
revision: 1

weight: null  # of the penalty

options:
  weight: {type: non_negative, default: 1.0, search: {name: mmd_gamma, log10: [-1, 1]}}
