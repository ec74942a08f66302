"""Asks a method about images, and scores its answers. Training, `evaluate`, `predict` and `analyze` all come here."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from time import perf_counter

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from dgbench.common.errors import UserError
from dgbench.common.settings import Settings
from dgbench.data.batches import AsTheyAre, Feed, OnDemand, Preprocessor
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.methods import Method
from dgbench.runs.record import POOLED, Metrics, Part
from dgbench.runs.selection_rules import Merit, merit_under
from dgbench.tasks.base import Answers, task_of
from dgbench.training.device import Runtime, if_memory_runs_out

#: For a pass without gradient. The pixels keep memory flat across image sizes; but networks for small images
#: keep their maps large, so the images are limited too.
_PIXELS_PER_BATCH = {"cuda": 1 << 23}
_DEFAULT_PIXELS_PER_BATCH = 1 << 21
_MOST_IMAGES_PER_BATCH = 512


class Scorer:
    def __init__(self, settings: Settings, runtime: Runtime, on_features: bool = False) -> None:
        self.settings, self.runtime, self.task = settings, runtime, task_of(settings.task)
        self.preprocess = (AsTheyAre if on_features else Preprocessor)(
            settings.backbone.mean, settings.backbone.std, settings.augment, runtime.device
        )
        #: Of its fastest pass, which other programs and warming up have slowed least.
        self.least_seconds_per_image = math.inf

    def batches(self, count: int, image_size: Sequence[int]) -> list[Indices]:
        """The places of so many images, in order."""
        pixels = _PIXELS_PER_BATCH.get(self.runtime.device.type, _DEFAULT_PIXELS_PER_BATCH)
        size = self.runtime.speed.eval_batch_size or min(
            max(1, pixels // math.prod(image_size)), _MOST_IMAGES_PER_BATCH
        )
        return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]

    @torch.no_grad()
    def answer(
        self, ask: Callable[[Tensor], Tensor], images: Tensor, cure: str = "Set speed.eval_batch_size to fewer"
    ) -> Tensor:
        """For one preprocessed batch, in fp32. Minus infinity rules a class out, and is no divergence."""
        with if_memory_runs_out(f"passing {len(images)} images at once", cure), self.runtime.autocast():
            return ask(images).float().clamp(min=torch.finfo(torch.float32).min)

    def passed(
        self,
        ask: Callable[[Tensor], Tensor],
        images: ImageSet,
        feed: Feed | None = None,
        random: Generator | None = None,
        reduce: Callable[[Tensor, ImageSet], Tensor] | None = None,
    ) -> Answers:
        """What `ask` gives for every image, or what `reduce` makes of that. With `random`, they are augmented."""
        order, answers = self.batches(len(images), images.pixels[0].shape[1:3]), torch.empty(0)
        for indices, pixels in zip(order, (feed or OnDemand(images, self.runtime.device))(order), strict=True):
            batch = self.answer(ask, self.preprocess(pixels, random, images.aspects_at(indices)))
            batch = reduce(batch, images.take(indices)) if reduce else batch
            if indices[0] == 0:
                # Filled in place: small tensors kept between large batches would fragment the heap without bound.
                answers = batch.new_empty(len(images), *batch.shape[1:])
            answers[indices[0] : indices[-1] + 1] = batch
        return answers.cpu().numpy()

    def answers(
        self, method: Method, images: ImageSet, feed: Feed | None = None, random: Generator | None = None
    ) -> Answers:
        """The task's. Every module keeps its mode, since training may go on."""
        modes = {module: module.training for module in method.modules()}
        method.eval()
        started, reducing = perf_counter(), []

        def reduced(outputs: Tensor, own: ImageSet) -> Tensor:
            before, answers = perf_counter(), self.task.reduced(outputs, own)
            reducing.append(perf_counter() - before)
            return answers

        answers = self.passed(lambda batch: self.task.output(method, batch), images, feed, random, reduced)
        seconds = (perf_counter() - started - sum(reducing)) / max(1, len(images))
        self.least_seconds_per_image = min(self.least_seconds_per_image, seconds)
        for module, training in modes.items():
            module.training = training
        return answers

    def validation(self, answers: Answers, val: ImageSet, names: Sequence[str] | None = None) -> Metrics:
        """Those metrics, or all, and the `loss`. Under `train.val_by_domain`, an undefined one counts as zero."""

        def scores(own: Answers, images: ImageSet) -> Metrics:
            return self.task.metrics(own, images, names) | {"loss": self.task.loss(own, images)}

        if not self.settings.train.val_by_domain:
            return scores(answers, val)
        masks = [val.domains == domain for domain in np.unique(val.domains)]
        by_domain = [scores(answers[own], val.take(own)) for own in masks]
        return {name: fmean(each[name] or 0 for each in by_domain) for name in by_domain[0]}

    def merit(self, answers: Answers, val: ImageSet) -> Merit:
        """By which one of several models is chosen."""
        metric = self.settings.eval.metric
        return merit_under(self.settings, self.validation(answers, val, [metric])[metric], self.task.loss(answers, val))

    def held_out(self, answers: Answers, target: ImageSet) -> tuple[Metrics, dict[str, Part]]:
        """Of the whole and of its parts. Several targets are pooled and scored per image, as in both papers."""
        parts = {}
        for name, own in [*target.parts(), *((f"{POOLED}/{part}", own) for part, own in target.pooled_parts())]:
            metrics = self.task.metrics(answers[own], target.take(own))
            parts[name] = Part(count=len(own), accuracy=metrics.get("accuracy"), metrics=metrics)
        if len(target.members) == 1:
            return parts[target.members[0].name].metrics, parts
        counted = target.counted()
        return self.task.metrics(answers[counted], target.take(counted)), parts

    def check_targets(self, images: ImageSet) -> None:
        for place, domain in enumerate(images.members):
            if place not in images.domains:
                raise UserError(f"The target {domain.name} has no readable test images. Check the dataset's splits.")
            self.task.check_images(images.take(images.domains == place), f"the test images of {domain.name}")
