name: vit_small_patch14_dinov2
_target_: dgbench.models.timm_backbone.build
tags: [lvd142m]
like_imagenet: true    # it takes ImageNet's mean and deviation, so timm, which is slow to import, is not asked
