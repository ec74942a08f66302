name: resnet50
_target_: dgbench.models.timm_backbone.build
tags: [tv_in1k, a1_in1k]    # weights=auto is the first, as in the papers, unless a budget pins another
like_imagenet: true    # they take ImageNet's mean and deviation, so timm, which is slow to import, is not asked
