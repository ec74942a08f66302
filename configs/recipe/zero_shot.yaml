# @package _global_
# CLIP as it is: the embeddings of the class names are the head.
defaults:
  - anchored_probe

recipe:
  name: zero_shot
  train: {zero_shot: true}
