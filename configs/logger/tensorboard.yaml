name: tensorboard
group: null    # `dgbench reproduce` sets it for every logger, but only wandb has groups
