"""Backbones, their pretrained weights, and the positions where style layers attach."""
