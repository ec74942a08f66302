# @package _global_
# Seconds per run on two cores, from scratch. It comes from neither paper.
defaults:
  - override /backbone: tiny_cnn
  - override /augment: none

recipe:
  name: demo
  dataset: {image_size: 32}
  train:
    {epochs: 6, batch_size: 32, optimizer: adamw, lr: 0.005, weight_decay: 0.05, schedule: cosine, schedule_per: step}
  methods:
    conststyle: {positions: [1, 2], interval: 2}
    csu: {positions: [1, 2]}
    dsu: {positions: [1, 2]}
    efdmix: {positions: [1, 2]}
    mixstyle: {positions: [1, 2]}
    l2a_ot: {width: 8, blocks: 1}
