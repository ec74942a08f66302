# @package _global_
defaults:
  - override /recipe: finetune

dataset:
  name: folder
  _target_: dgbench.data.readers.own.read
  about:
    title: Your own folder tree or CSV manifest
