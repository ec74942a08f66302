# @package _global_
# The released code trains another network, from scratch, and restyles at half strength.
defaults:
  - conststyle_digit5
  - _self_
  - override /backbone: digit_cnn

recipe:
  name: conststyle_digit5_released
  train: {epochs: 100, batch_size: 64, lr: 0.05}
  methods:
    conststyle: {strength: 0.5}
