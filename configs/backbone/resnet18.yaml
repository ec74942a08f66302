name: resnet18
_target_: dgbench.models.timm_backbone.build
tags: [tv_in1k, a1_in1k]    # what weights=auto tries, in order; the papers start from the first
