# ConstStyle's augmentation for CIFAR: mirror, then pad with black and crop back.
name: flip_pad
flip: 0.5
pad_crop: 4
