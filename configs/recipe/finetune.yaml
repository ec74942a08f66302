# @package _global_
# A general starting point for your own images. It comes from neither paper.
defaults:
  - override /backbone: resnet18
  - override /augment: zoom

recipe:
  name: finetune
  dataset: {image_size: 224}
  train:
    {epochs: 20, batch_size: 32, optimizer: adamw, lr: 0.0001, weight_decay: 0.05, schedule: cosine, schedule_per: step}
  methods:
    conststyle: {interval: 5}
