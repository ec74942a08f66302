# @package _global_
# Four generated digit domains. A demo, not a benchmark.
defaults:
  - override /recipe: demo

dataset:
  name: demo
  _target_: dgbench.data.readers.demo.read
  budgets:
    laptop: {dataset: {image_size: 32}, train: {batch_size: 32}}
