name: miro
display_name: MIRO
_target_: dgbench.methods.miro.MIRO
revision: 1

weight: null      # of the penalty
batch_norm: null  # frozen keeps pretrained statistics, as its authors do; recipe, wherever train.freeze_bn is stated

options:
  weight: {type: non_negative, default: 0.01, search: {choice: [0.01, 0.1]}}
  batch_norm: {choices: [frozen, recipe], default: frozen, neutral: recipe}
