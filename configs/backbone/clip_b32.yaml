name: vit_base_patch32_clip_224
_target_: dgbench.models.timm_backbone.build
tags: [openai]
