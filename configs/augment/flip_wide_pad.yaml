# ConstStyle's augmentation for re-identification.
name: flip_wide_pad
flip: 0.5
pad_crop: 10
