# @package _global_
# As finetune_vit, but only low-rank corrections train, which take a higher rate.
defaults:
  - finetune_vit

recipe:
  name: lora
  train: {lora_rank: 8, lr: 3.0e-4, layer_decay: 1.0}
