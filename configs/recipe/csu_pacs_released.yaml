# @package _global_
# The released main scripts use another alpha than the paper's table.
defaults:
  - csu_pacs
  - _self_

recipe:
  name: csu_pacs_released
  methods:
    csu: {alpha: 0.3}
