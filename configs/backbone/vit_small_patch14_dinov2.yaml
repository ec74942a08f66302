name: vit_small_patch14_dinov2
_target_: dgbench.models.timm_backbone.build
tags: [lvd142m]
