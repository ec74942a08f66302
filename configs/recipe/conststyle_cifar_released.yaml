# @package _global_
# The released code has a smaller batch, two ConstStyle layers of one cluster, and half strength.
defaults:
  - conststyle_cifar
  - _self_

recipe:
  name: conststyle_cifar_released
  train: {batch_size: 64}
  methods:
    conststyle: {positions: [1, 2], clusters: 1, strength: 0.5}
