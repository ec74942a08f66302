# Seconds per run, yet reaching every phase of a method. Its scores mean nothing.
name: smoke
pinned_tag: none    # for a backbone whose weights must be fetched by hand
dataset: {image_size: 32, limit: 32}
train: {epochs: 3, batch_size: 16}
methods:
  conststyle: {interval: 1}
  l2a_ot: {width: 16, blocks: 2}
