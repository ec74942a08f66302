# @package _global_
# The CSU paper, with its released code's values where the paper is silent.
defaults:
  - override /backbone: resnet50
  - override /augment: flip_jitter

recipe:
  name: csu_reid
  dataset: {image_size: [256, 128]}
  backbone: {head: embedding, unstrided_last_stage: true}
  train:
    epochs: 60
    batch_size: 32
    optimizer: sgd
    lr: 0.05
    backbone_lr_scale: 0.2
    weight_decay: 0.00001
    schedule: step
    label_smoothing: 0.1
    tie_break: earliest
  methods:
    conststyle: {p: 0.6, interval: 20}
    csu: {alpha: 0.1}
    mixstyle: {positions: [2, 3]}
    padain: {positions: [0, 1, 2, 3, 4, 5]}
