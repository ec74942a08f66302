# @package _global_
# ConstStyle's supplement. It is silent on the input and the schedule, which are the released code's.
defaults:
  - override /backbone: resnet18
  - override /augment: none

recipe:
  name: conststyle_digit5
  dataset: {image_size: 32}
  backbone: {mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
  train:
    epochs: 200
    batch_size: 128
    optimizer: sgd
    lr: 0.001
    weight_decay: 0.0005
    schedule: step
    tie_break: earliest
  methods:
    conststyle: {positions: [1], clusters: 4, interval: 25, alpha: 0.5, selection_alpha: 0.5}
    csu: {positions: [1], alpha: 0.1}
    dsu: {positions: [1]}
    efdmix: {positions: [1, 2]}
    mixstyle: {positions: [1, 2]}
