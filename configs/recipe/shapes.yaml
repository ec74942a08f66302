# @package _global_
# For examples/make_shapes.py, under any task: some seconds per run, from scratch. It comes from neither paper.
defaults:
  - override /backbone: tiny_cnn
  - override /augment: none

recipe:
  name: shapes
  dataset: {image_size: 48}
  train:
    {epochs: 15, batch_size: 8, optimizer: adamw, lr: 0.005, weight_decay: 0.05, schedule: cosine, schedule_per: step}
  methods:    # as in the lighting recipe
    conststyle: {positions: [0], interval: 2}
    csu: {positions: [0]}
    dsu: {positions: [0]}
    efdmix: {positions: [0]}
    mixstyle: {positions: [0]}
