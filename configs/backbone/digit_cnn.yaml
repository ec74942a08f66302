name: digit_cnn
_target_: dgbench.models.digit_cnn.build
tags: []    # no pretrained weights
