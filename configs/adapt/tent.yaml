name: tent
_target_: dgbench.adapters.tent.Tent
batch_size: 64
lr: [0.001, 0.0001]    # Adam's. From a list, source validation chooses
steps: 1               # on each batch
