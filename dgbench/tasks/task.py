"""What is asked of a trained method, and how its answers are scored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from dgbench.common.errors import UserError
from dgbench.data.batches import Feed, OnDemand, Preprocessor
from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.runs.record import Metrics
from dgbench.training.device import Runtime, if_memory_runs_out

#: One row per image.
Answers = NDArray[np.float32]

#: For a pass without gradient. The pixels keep memory flat across image sizes; but networks for small images
#: keep their maps large, so the images are limited too.
_PIXELS_PER_BATCH = {"cuda": 1 << 23}
_DEFAULT_PIXELS_PER_BATCH = 1 << 21
_MOST_IMAGES_PER_BATCH = 512


def images_per_batch(image_size: Sequence[int], runtime: Runtime) -> int:
    if runtime.speed.eval_batch_size is not None:
        return runtime.speed.eval_batch_size
    pixels = _PIXELS_PER_BATCH.get(runtime.device.type, _DEFAULT_PIXELS_PER_BATCH)
    return min(max(1, pixels // math.prod(image_size)), _MOST_IMAGES_PER_BATCH)


def mean_over_domains(score: Callable[[Answers, ImageSet], Metrics], answers: Answers, images: ImageSet) -> Metrics:
    """Each domain counts alike, whatever its size. An undefined metric counts as zero."""
    masks = [images.domains == domain for domain in np.unique(images.domains)]
    scores = [score(answers[own], images.take(own)) for own in masks]
    return {name: fmean(each[name] or 0 for each in scores) for name in scores[0]}


class Task(ABC):
    def __init__(self, preprocess: Preprocessor, runtime: Runtime) -> None:
        self.preprocess = preprocess
        self.runtime = runtime

    @torch.no_grad()
    def predict(
        self, method: Method, images: ImageSet, feed: Feed | None = None, random: Generator | None = None
    ) -> Answers:
        """With `random`, of augmented images. Every module keeps its mode, since training may go on."""
        modes = {module: module.training for module in method.modules()}
        answers = self._answers(method.eval(), images, feed, random)
        for module, training in modes.items():
            module.training = training
        return answers

    def _answers(self, method: Method, images: ImageSet, feed: Feed | None, random: Generator | None) -> Answers:
        size = images_per_batch(images.pixels[0].shape[1:3], self.runtime)
        answers = torch.empty(0)
        starts = range(0, len(images), size)
        order = [np.arange(start, min(start + size, len(images))) for start in starts]
        batches = (feed or OnDemand(images, self.runtime.device))(order)
        for start, indices, pixels in zip(starts, order, batches, strict=True):
            with if_memory_runs_out(f"scoring {size} images at once", "Set speed.eval_batch_size to fewer"):
                batch = self.answer(method, self.preprocess(pixels, random, images.aspects_at(indices)))
            if start == 0:
                # Filled in place: small tensors kept between large batches would fragment the heap without bound.
                answers = batch.new_empty(len(images), batch.shape[1])
            answers[start : start + size] = batch
        return answers.cpu().numpy()

    @abstractmethod
    def answer(self, method: Method, images: Tensor) -> Tensor:
        """In fp32."""

    @abstractmethod
    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        """Those named, or all."""

    @abstractmethod
    def loss(self, answers: Answers, images: ImageSet) -> float:
        """A smooth measure of error, which is never negative."""

    @abstractmethod
    def predictions(self, answers: dict[str, Answers], images: ImageSet) -> dict[str, NDArray[np.generic]]:
        """The per-image arrays to store, from the answers under each rule."""

    @abstractmethod
    def trivial_accuracy(self, images: ImageSet) -> tuple[float, str]:
        """What can be scored without looking at the images, and how."""

    def check_targets(self, images: ImageSet) -> None:
        for place, domain in enumerate(images.members):
            if place not in images.domains:
                raise UserError(f"The target {domain.name} has no readable test images. Check the dataset's splits.")
            self.check(images.take(images.domains == place), f"the test images of {domain.name}")

    def check(self, images: ImageSet, description: str) -> None:  # noqa: B027
        """Raise if `images` cannot be scored."""
