# @package _global_
defaults:
  - override /recipe: lighting

dataset:
  name: lighting
  _target_: dgbench.data.readers.lighting.read
  budgets:
    laptop: {dataset: {image_size: 32}, train: {batch_size: 32}}
  about:
    title: Generated house numbers in four kinds of light; a demo, not a benchmark
    display_names: {lighting: Lighting, day: Day, dusk: Dusk, fog: Fog, night: Night}
    counts: {day: {all: 360}, dusk: {all: 360}, fog: {all: 360}, night: {all: 360}}
