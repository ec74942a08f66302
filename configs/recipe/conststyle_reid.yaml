# @package _global_
# ConstStyle's supplement, with its released code's values where the supplement is silent.
defaults:
  - override /backbone: resnet50
  - override /augment: flip_wide_pad

recipe:
  name: conststyle_reid
  dataset: {image_size: [256, 128], resample: bicubic}
  backbone: {head: bn_neck, unstrided_last_stage: true}
  train:
    epochs: 80
    steps_per_epoch: 100
    batch_size: 64
    images_per_class: 4
    optimizer: sgd
    lr: 0.0035
    weight_decay: 0.0005
    schedule: step
    decay_at: [40, 70]
    lr_warmup: 10
    label_smoothing: 0.1
    triplet: 1.0
    tie_break: earliest
  methods:
    conststyle: {positions: [1, 2, 3], clusters: 4, p: 0.6, interval: 20}
    csu: {alpha: 0.3}
    mixstyle: {positions: [1, 2]}
