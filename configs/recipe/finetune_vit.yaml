# @package _global_
# Gentle fine-tuning of a pretrained transformer: the head is fitted first, and early layers move least.
defaults:
  - override /backbone: vit_small_patch14_dinov2
  - override /augment: crop_jitter

recipe:
  name: finetune_vit
  keeps_its_optimiser: true    # also under weights that bring one, as a1_in1k does
  dataset: {image_size: 224}
  train:
    epochs: 10
    batch_size: 32
    optimizer: adamw
    lr: 3.0e-5
    weight_decay: 0.05
    schedule: cosine
    schedule_per: step
    lr_warmup: 1
    layer_decay: 0.8
    probe_first: true
    freeze_bn: true
  methods:
    conststyle: {interval: 2}
  budgets:
    laptop:
      dataset: {image_size: 112}
