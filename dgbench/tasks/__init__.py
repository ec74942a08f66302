"""What the labels are, what a model is asked, and how its answers are scored: one file per task."""

from dgbench.common.settings import DatasetSettings
from dgbench.data.annotations import Numbers
from dgbench.data.image_set import ImageSet
from dgbench.data.table import Domain
from dgbench.tasks.base import Answers, Task

__all__ = ["Answers", "DatasetSettings", "Domain", "ImageSet", "Numbers", "Task"]
