"""What the labels are, what a model is asked, and how its answers are scored: one file per task."""

from dgbench.tasks.base import Answers, Task

__all__ = ["Answers", "Task"]
