# @package _global_
# ConstStyle's supplement, with its released code's values where the supplement is silent.
defaults:
  - override /backbone: wrn16_4
  - override /augment: flip_pad

recipe:
  name: conststyle_cifar
  dataset: {image_size: 32}
  backbone: {mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
  train:
    epochs: 200
    batch_size: 512
    optimizer: sgd
    lr: 0.05
    weight_decay: 0.0005
    schedule: cosine
    tie_break: earliest
  methods:
    conststyle: {positions: [1], clusters: 4, interval: 25, alpha: 0.5, selection_alpha: 0.5}
    csu: {positions: [1, 2], alpha: 0.1}
    dsu: {positions: [1, 2]}
    efdmix: {positions: [1, 2]}
    mixstyle: {positions: [1, 2]}
