name: miro
display_name: MIRO
_target_: dgbench.methods.miro.MIRO
revision: 1

weight: null  # of the penalty

options:
  weight: {type: non_negative, default: 0.01, search: {choice: [0.01, 0.1]}}
