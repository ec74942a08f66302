# @package _global_
# Inferred. CSU released no code for it, and its paper states only the backbone, the batch size and
# alpha. The rest are WILDS's defaults.
defaults:
  - override /backbone: resnet18
  - override /augment: none

recipe:
  name: csu_camelyon17
  dataset: {image_size: 96}
  train:
    epochs: 10
    batch_size: 64
    optimizer: sgd
    lr: 0.001
    weight_decay: 0.01
    schedule: constant
    tie_break: earliest
  methods:
    csu: {alpha: 0.3}
