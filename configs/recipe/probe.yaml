# @package _global_
# Logistic regression on a frozen backbone. ERM's is solved for. Any other method takes the steps below, in which each
# epoch fits a weaker decay, so that source validation picks the strength.
defaults:
  - override /backbone: vit_small_patch14_dinov2
  - override /augment: none
  - override /method: erm

recipe:
  name: probe
  dataset: {image_size: 224}
  backbone: {head: probe}
  train:
    solve: true
    epochs: 11
    steps_per_epoch: 100
    batch_size: 256
    optimizer: adam
    lr: 0.01
    schedule: restarts
    weight_decay: 1.0
    final_weight_decay: 1.0e-5
  methods:    # so that they are at work in every epoch that can be selected
    irm: {anneal: 10}
    vrex: {anneal: 10}
    eqrm: {burn_in: 10, lr: 0.01}
  budgets:
    laptop:
      dataset: {image_size: 112}    # which patches of 14 and of 16 both fill
      train: {epochs: 11, batch_size: 256, schedule: restarts}
    smoke:
      train: {steps_per_epoch: 20}
