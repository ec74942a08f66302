# What `backbone=NAME` means for a timm model that has no file here.
name: ???
_target_: dgbench.models.timm_backbone.build
tags: null    # ask timm which pretrained weights exist
