# @package _global_
# The CSU paper trains Office-Home as it does PACS, with another alpha.
defaults:
  - csu_pacs
  - _self_

recipe:
  name: csu_office_home
  methods:
    csu: {alpha: 0.4}
    mixstyle: {positions: [2, 3]}
    conststyle: {alpha: 0.5, selection_alpha: 0.5}
