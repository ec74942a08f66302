name: t3a
_target_: dgbench.adapters.t3a.T3A
batch_size: 64
supports: [100, 50, 20, 5, 1]    # kept for each class. From a list, source validation chooses
