# @package _global_
# ConstStyle's supplement, with its released code's values where the supplement is silent.
defaults:
  - override /backbone: resnet18
  - override /augment: flip_zoom

recipe:
  name: conststyle_pacs
  dataset: {image_size: 224}
  train:
    epochs: 200
    batch_size: 32
    optimizer: sgd
    lr: 0.001
    weight_decay: 0.0005
    schedule: cosine
    tie_break: earliest
  methods:
    conststyle: {positions: [1, 2, 3], clusters: 4, interval: 25, alpha: 0.6, selection_alpha: 0.6}
    csu: {alpha: 0.1}
    efdmix: {positions: [2, 3]}
    mixstyle: {positions: [2, 3]}
