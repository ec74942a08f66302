"""Classification: the answers are logits, since the probabilities of a sure model round to 0 and 1."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.runs.record import Metrics
from dgbench.tasks.metrics import all_metrics, probabilities_of
from dgbench.tasks.task import Answers, Task

#: Past this many numbers per rule, only each image's prediction and confidence are stored.
MAX_STORED_PROBABILITIES = 10_000_000


def as_answers(logits: Tensor) -> Tensor:
    """A class that is ruled out by minus infinity must not pass for a diverged run."""
    return logits.float().clamp(min=torch.finfo(torch.float32).min)


class Classification(Task):
    def answer(self, method: Method, images: Tensor) -> Tensor:
        with self.runtime.autocast():
            return as_answers(method(images))

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        return all_metrics(answers, images.labels, names)

    def loss(self, answers: Answers, images: ImageSet) -> float:
        of_true_class = probabilities_of(answers)[np.arange(len(images)), images.labels]
        return float(-np.log(of_true_class.clip(min=np.finfo(np.float32).tiny)).mean())

    def predictions(self, answers: dict[str, Answers], images: ImageSet) -> dict[str, NDArray[np.generic]]:
        arrays = {}
        for rule, logits in answers.items():
            probabilities = probabilities_of(logits)
            arrays[f"{rule}_predictions"] = logits.argmax(1)
            arrays[f"{rule}_confidence"] = probabilities.max(1)
            if probabilities.size <= MAX_STORED_PROBABILITIES:
                arrays[f"{rule}_probabilities"] = probabilities
        return arrays

    def trivial_accuracy(self, images: ImageSet) -> tuple[float, str]:
        return 100 * np.bincount(images.labels).max() / len(images), "always naming the commonest class"
