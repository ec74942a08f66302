name: mixup
display_name: Mixup
_target_: dgbench.methods.mixup.Mixup
revision: 1

alpha: null  # each image's own share is drawn from Beta(alpha, alpha)

options:
  alpha: {type: positive, default: 1.0}
