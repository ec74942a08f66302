# CSU's augmentation for re-identification.
name: flip_jitter
flip: 0.5
brightness: 0.2
contrast: 0.15
