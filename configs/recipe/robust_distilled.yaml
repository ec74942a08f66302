# @package _global_
# As robust, but it also learns from CLIP. What it ships is a ResNet-18 all the same.
defaults:
  - robust

recipe:
  name: robust_distilled
  train:
    teacher: vit_base_patch32_clip_224.openai
    # They name no kind of image, not even a photo, since that may be a domain.
    prompts: ["{}", "a {}.", "an image of a {}.", "a picture of a {}.", "this is a {}."]
