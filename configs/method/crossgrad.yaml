name: crossgrad
display_name: CrossGrad
_target_: dgbench.methods.crossgrad.CrossGrad
revision: 1

step: null    # the length of the step along the clipped gradient
weight: null  # the perturbed images' share of each loss

options:
  step: {type: non_negative, default: 1.0}
  weight: {type: probability, default: 0.5}
