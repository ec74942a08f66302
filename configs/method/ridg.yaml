name: ridg
display_name: RIDG
_target_: dgbench.methods.ridg.RIDG
revision: 1

weight: null  # of the penalty
rate: null    # a batch's share in each class's running mean

options:
  weight: {type: non_negative, default: 0.01}
  rate: {type: probability, default: 0.001}
