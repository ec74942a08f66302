# @package _global_
# A probe on CLIP that is pulled toward the embeddings of the class names, instead of toward zero.
defaults:
  - probe
  - override /backbone: clip_b32

recipe:
  name: anchored_probe
  dataset: {resample: bicubic}
  backbone: {projected: true}
  train:
    # They name no kind of image, not even a photo, since that may be a domain.
    prompts: ["{}", "a {}.", "an image of a {}.", "a picture of a {}.", "this is a {}."]
