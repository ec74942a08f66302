name: sd
display_name: SD
_target_: dgbench.methods.sd.SD
revision: 1

weight: null  # of the penalty

options:
  weight: {type: non_negative, default: 0.1, search: {name: sd_reg, log10: [-5, -1]}}
