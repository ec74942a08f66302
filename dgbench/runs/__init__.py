"""Run ids, records, checkpoints and the folders that hold them. Only `checkpoint` imports torch."""
