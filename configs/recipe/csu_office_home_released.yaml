# @package _global_
# The released main scripts use another alpha than the paper's table.
defaults:
  - csu_office_home
  - _self_

recipe:
  name: csu_office_home_released
  methods:
    csu: {alpha: 0.3}
