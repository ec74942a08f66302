# @package _global_
# A starting point for segmentation. The decoder is new, so it learns faster than the backbone. It comes from neither paper.
defaults:
  - override /backbone: resnet18
  - override /augment: zoom

recipe:
  name: unet
  keeps_its_optimiser: true
  dataset: {image_size: 256}
  train:
    epochs: 40
    batch_size: 8
    optimizer: adamw
    lr: 0.002
    backbone_lr_scale: 0.2
    weight_decay: 0.05
    schedule: cosine
    schedule_per: step
  methods:    # the deepest maps are small, and hold more content than style
    conststyle: {interval: 5}
    csu: {positions: [0, 1, 2, 3]}
    dsu: {positions: [0, 1, 2, 3]}
  budgets:
    laptop:
      train: {epochs: 10, batch_size: 8}
