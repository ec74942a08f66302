# @package _global_
# The released training script uses Adam, and four ConstStyle layers of three clusters.
defaults:
  - conststyle_reid
  - _self_

recipe:
  name: conststyle_reid_released
  train: {optimizer: adam, lr: 0.00035}
  methods:
    conststyle: {positions: [1, 2, 3, 4], clusters: 3}
