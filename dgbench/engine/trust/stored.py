"""What scoring measures on the sources, and keeps beside the weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dgbench.data.images.image_set import ImageSet
from dgbench.engine.head_inputs import features_and_logits
from dgbench.engine.tasks.task import Task
from dgbench.engine.train.sources import Sources
from dgbench.engine.trust.familiarity import Familiarity
from dgbench.engine.trust.temperature import fit_temperature
from dgbench.hashing import hash_file, hash_value
from dgbench.methods import Method
from dgbench.runs.checkpoint import load_checked, save_checked
from dgbench.runs.folder import TRUST

#: Of the validation images, this share lies within the limit.
FAMILIAR_SHARE = 0.99
_TRAINING_IMAGES, _FEWEST_PER_CLASS, _VALIDATION_IMAGES = 1000, 4, 2000
_NUMBERS = ("temperature", "usual_distance", "limit")


@dataclass(frozen=True)
class Trust:
    temperature: float
    familiarity: Familiarity
    #: The median over the validation images. It is the unit of `distances`.
    usual_distance: float
    #: Past this, an image is unlike anything in training.
    limit: float

    @classmethod
    def measure(cls, task: Task, method: Method, sources: Sources) -> Self:
        train, val = _some_of_each_class(sources.train), sources.val.at_most(_VALIDATION_IMAGES)
        familiarity = Familiarity.fit(features_and_logits(task, method, train)[0], torch.from_numpy(train.labels))
        features, logits = features_and_logits(task, method, val)
        distances = familiarity.distances(features).numpy()
        usual = max(float(np.median(distances)), 1e-12)
        limit = float(np.quantile(distances, FAMILIAR_SHARE, method="higher")) / usual
        return cls(fit_temperature(logits, torch.from_numpy(val.labels)), familiarity, usual, limit)

    def distances(self, features: Tensor) -> Tensor:
        return self.familiarity.distances(features) / self.usual_distance

    def save(self, path: Path) -> None:
        save_checked(path, asdict(self.familiarity), **{name: repr(getattr(self, name)) for name in _NUMBERS})

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, numbers = load_checked(path)
        return cls(familiarity=Familiarity(**tensors), **{name: float(numbers[name]) for name in _NUMBERS})


def trust_file(weights: Path, test_time: Mapping[str, Any]) -> Path:
    """Named by what it was measured with, so that it is never taken for another model's."""
    options = {name: float(value) if isinstance(value, int) else value for name, value in test_time.items()}
    return weights.with_name(TRUST) / f"{hash_value([hash_file(weights), options])[:12]}.safetensors"


def _some_of_each_class(images: ImageSet) -> ImageSet:
    order, classes = np.random.default_rng(0).permutation(len(images)), np.unique(images.labels)
    per_class = max(_FEWEST_PER_CLASS, _TRAINING_IMAGES // len(classes))
    return images.take(np.sort(np.concatenate([order[images.labels[order] == each][:per_class] for each in classes])))
