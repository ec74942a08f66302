name: fish
display_name: Fish
_target_: dgbench.methods.fish.Fish
revision: 1

meta_lr: null  # the share of the way that is kept

options:
  meta_lr: {type: probability, default: 0.5, search: {choice: [0.05, 0.1, 0.5]}}
