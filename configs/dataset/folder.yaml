# @package _global_
defaults:
  - override /recipe: finetune

dataset:
  name: folder
  _target_: dgbench.data.readers.own.read
  columns: {path: null, label: null, domain: null, split: null, group: null}    # a manifest's own titles
  about:
    title: Your own folder tree or manifest
