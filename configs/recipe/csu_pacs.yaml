# @package _global_
# The CSU paper, with its released code's values where the paper is silent.
defaults:
  - override /backbone: resnet18
  - override /augment: flip_zoom

recipe:
  name: csu_pacs
  dataset: {image_size: 224}
  train:
    epochs: 50
    batch_size: 64
    optimizer: sgd
    lr: 0.001
    weight_decay: 0.0005
    schedule: cosine
    tie_break: earliest
  methods:
    csu: {alpha: 0.1}
    conststyle: {alpha: 0.6, selection_alpha: 0.6}
