# @package _global_
# About two seconds per run, from scratch. It comes from neither paper.
# The rate and the length were chosen on source validation alone. In fewer epochs, DSU has not yet learnt the sources.
defaults:
  - override /backbone: tiny_cnn
  - override /augment: none

recipe:
  name: lighting
  dataset: {image_size: 32}
  train:
    {epochs: 8, batch_size: 32, optimizer: adamw, lr: 0.003, weight_decay: 0.05, schedule: cosine, schedule_per: step}
  methods:
    # Straight after the first convolution, where a change of light is still a change of means and deviations.
    conststyle: {positions: [0], interval: 2}
    csu: {positions: [0]}
    dsu: {positions: [0]}
    efdmix: {positions: [0]}
    mixstyle: {positions: [0]}
    l2a_ot: {width: 8, blocks: 1}
