"""Where a run's progress goes: the console, wandb and TensorBoard."""
