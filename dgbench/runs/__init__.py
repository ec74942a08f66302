"""Run ids, and the files that a run stores. Only `tensors` imports torch."""
