"""What a model is asked, and how its answers are scored: one file per task."""
