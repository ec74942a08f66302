# strong without the mirror.
defaults:
  - strong
  - _self_

name: crop_jitter
flip: 0.0
