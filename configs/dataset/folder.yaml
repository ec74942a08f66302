# @package _global_
# Your own <domain>/<class>/<image> tree, at dataset.path.
defaults:
  - override /recipe: finetune

dataset:
  name: folder
  _target_: dgbench.data.readers.own.read
