name: tiny_cnn
_target_: dgbench.models.tiny_cnn.build
tags: []    # no pretrained weights
