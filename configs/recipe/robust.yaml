# @package _global_
# Several papers' ingredients in one ResNet-18. No value was tuned: docs/robust.md says where each comes from.
defaults:
  - override /backbone: resnet18
  - override /augment: trivial
  - override /method: csu+conststyle

recipe:
  name: robust
  dataset: {image_size: 224}
  backbone: {weights: tv_in1k}
  train:
    epochs: 20
    batch_size: 32
    optimizer: adamw
    lr: 0.0001
    weight_decay: 0.05
    schedule: constant    # averaging takes the place of a falling rate
    average: swad
    probe_first: true
    label_smoothing: 0.1
  methods:
    conststyle: {interval: 3}
  budgets:
    laptop:
      train: {batch_size: 32, schedule: constant, eval_every: 100}
