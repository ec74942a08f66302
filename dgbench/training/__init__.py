"""From settings to a record: plan, launch, loop, score, merge and track. Torch is imported only for work."""
