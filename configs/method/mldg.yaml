name: mldg
display_name: MLDG
_target_: dgbench.methods.mldg.MLDG
revision: 1

beta: null  # the weight of the next source's gradient

options:
  beta: {type: non_negative, default: 1.0, search: {name: mldg_beta, log10: [-1, 1]}}
