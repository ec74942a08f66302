name: cutmix
display_name: CutMix
_target_: dgbench.methods.cutmix.CutMix
revision: 1

p: null
alpha: null  # the box's area before clipping is drawn from Beta(alpha, alpha)

options:
  p: {type: probability, default: 0.5}
  alpha: {type: positive, default: 1.0}
