name: mmd
display_name: MMD
_target_: dgbench.methods.mmd.MMD
revision: 1

weight: null  # of the penalty

options:
  weight: {type: non_negative, default: 1.0, search: {name: mmd_gamma, log10: [-1, 1]}}
