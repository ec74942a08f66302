name: wrn16_4
_target_: dgbench.models.wide_resnet.build
tags: []    # no pretrained weights
