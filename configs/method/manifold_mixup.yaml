name: manifold_mixup
display_name: Manifold Mixup
_target_: dgbench.methods.manifold_mixup.ManifoldMixup
revision: 1

positions: null  # each batch is mixed at one of these
alpha: null      # the batch's own share is drawn from Beta(alpha, alpha)

options:
  positions: {type: positions, default: [input, 2, 3]}
  alpha: {type: positive, default: 2.0}
