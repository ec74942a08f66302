# @package _global_
defaults:
  - override /recipe: demo

dataset:
  name: demo
  _target_: dgbench.data.readers.demo.read
  budgets:
    laptop: {dataset: {image_size: 32}, train: {batch_size: 32}}
  about:
    title: Four generated digit domains; a demo, not a benchmark
    display_names: {demo: Demo digits, chalk: Chalk, photo: Photo, print: Print, sign: Sign}
    counts: {chalk: {all: 600}, photo: {all: 600}, print: {all: 600}, sign: {all: 600}}
