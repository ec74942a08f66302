name: demo
title: 'A demo: digits in a light that training never saw'
description: 'A network that is trained on some kinds of images often fails on a new
  kind. Domain generalization is the attempt to prevent that, without seeing a single
  image of the new kind. Each kind is called a domain.

  Here the four domains show the same sort of digits, and differ only in their light.
  Each column of the table holds one domain out: the network trains on the other three,
  and is then tested on that one.

  ERM is ordinary training. MixStyle, DSU and CSU shake the style of each training
  image, which is the mean and the deviation of each channel, so that the network
  learns not to rely on it. ConstStyle moves every image towards one common style,
  also at test time.

  The data is generated, and its shift is just the kind that these methods are made
  for. On real data, where shapes change too, they gain less. The ± shows how much
  a score changes with the random seed.

  '
settings:
  dataset: lighting
runs:
- method:
  - erm
  - mixstyle
  - dsu
  - csu
  - conststyle
seeds:
- 0
- 1
- 2
analysis: tour
