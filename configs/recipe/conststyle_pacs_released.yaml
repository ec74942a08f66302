# @package _global_
# The released launcher's batch size overrides the paper's.
defaults:
  - conststyle_pacs
  - _self_

recipe:
  name: conststyle_pacs_released
  train: {batch_size: 64}
