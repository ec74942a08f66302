# All the data, smaller images and few epochs: minutes per run on two cores.
# A dataset refines this in its own `budgets` block.
name: laptop
pinned_tag: a1_in1k    # so that results compare across machines
dataset: {image_size: 96}
train: {epochs: 4, batch_size: 64, schedule: cosine, schedule_per: step}
methods:
  conststyle: {interval: 1}
  l2a_ot: {width: 16, blocks: 2}
