"""All the data that the training loop can reach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from dgbench.common.devices import to_device
from dgbench.common.errors import UserError, suggest
from dgbench.common.settings import TrainSettings
from dgbench.data.batches import (
    Feed,
    OnDemand,
    Preprocessor,
    balanced,
    batches_by_class,
    batches_by_domain,
    batches_per_domain,
    resident_or_prefetched,
    shuffled_batches,
)
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.data.names import class_numbers
from dgbench.methods import Batch, Method
from dgbench.tasks import Task
from dgbench.tasks.classification import Classification
from dgbench.training.schedule import Clock
from dgbench.training.seeds import data_generator

#: On PACS, a pass that is split by domain takes over half of the images.
_LEAST_SHARE_OF_A_PASS = 0.25


@dataclass(frozen=True)
class Sources:
    train: ImageSet
    val: ImageSet
    preprocess: Preprocessor
    settings: TrainSettings
    task: Task = field(default_factory=Classification)
    #: By default, each batch is gathered when it is needed.
    train_feed: Feed | None = None
    val_feed: Feed | None = None

    def made_resident(self) -> "Sources":
        train, val = (resident_or_prefetched(each, self.preprocess.device) for each in (self.train, self.val))
        return replace(self, train_feed=train, val_feed=val)

    def epoch_order(self, method: Method, random: Generator) -> list[Indices]:
        order = self._epoch_order(method.domains_per_batch, random)
        self._require_images_to_compare(method, len(order[0]))
        if method.domains_per_batch:
            self._require_no_source_to_cut_the_epoch_short(method.domains_per_batch)
        return order

    def clock(self, domains_per_batch: int | None, seed: int) -> Clock:
        def length_of_epoch(epoch: int) -> int:
            return len(self._epoch_order(domains_per_batch, data_generator(seed, epoch)))

        # An epoch that draws some of the domains for each batch ends when one of them runs out.
        if domains_per_batch is not None and domains_per_batch < len(self.train.members):
            return Clock.of(self.settings, length_of_epoch)
        length = length_of_epoch(0)
        return Clock.of(self.settings, lambda _: length)

    def class_weights(self, classes: Sequence[str]) -> list[float] | None:
        """The loss's weight for each class, or None for no weighting."""
        wanted = self.settings.class_weights
        if wanted == "none":
            return None
        if wanted == "balanced":
            counts = np.bincount(self.train.labels, minlength=len(classes))
            return (len(self.train) / len(classes) / counts.clip(min=1)).tolist()
        weights = [1.0] * len(classes)
        for name, number in zip(wanted, class_numbers(list(wanted), classes), strict=True):
            if number < 0:
                raise UserError(f"train.class_weights names {name}, which no source has. {suggest(name, classes)}")
            weights[number] = wanted[name]
        return weights

    def batches(self, order: Sequence[Indices], random: Generator, first_step: int = 0) -> Iterator[Batch]:
        device = self.preprocess.device
        feed = self.train_feed or OnDemand(self.train, device)
        for step, (indices, pixels) in enumerate(zip(order, feed(order), strict=True), start=first_step):
            domains = to_device(self.train.domains[indices], device)
            labels = to_device(self.task.training_labels(self.train, indices), device)
            masks = labels if self.task.label_kind == "mask" else None
            yield Batch(
                images=self.preprocess(pixels, random, self.train.aspects_at(indices), masks),
                labels=labels,
                domains=domains,
                step=step,
                _host_copy=(domains, self.train.domains[indices]),
            )

    def _require_images_to_compare(self, method: Method, batch_size: int) -> None:
        for part in method.parts:
            of_each = 2 if part.compares_images else 1
            least, per_domain = of_each * (2 if part.compares_domains else 1), self.settings.batch_per_domain
            if batch_size < least or (part.compares_domains and per_domain and per_domain < of_each):
                key = "train.batch_per_domain" if per_domain else "train.batch_size"
                raise UserError(
                    f"{type(part).__name__} compares the images of a batch, and has too few to do so. Raise {key}."
                )

    def _require_no_source_to_cut_the_epoch_short(self, domains_per_batch: int) -> None:
        """Judged on one fixed pass, so that the answer is the same in every epoch."""
        settings, used = self.settings, sum(map(len, self._one_pass(domains_per_batch, np.random.default_rng(0))))
        counts_passes = not (settings.steps or settings.steps_per_epoch or settings.batch_per_domain)
        if counts_passes and used < _LEAST_SHARE_OF_A_PASS * len(self.train):
            places, sizes = np.unique(self.train.domains, return_counts=True)
            raise UserError(
                f"The source {self.train.members[places[sizes.argmin()]].name} has only {sizes.min():,} training "
                f"images, and this method's pass over the data ends when they run out: after {used:,} of "
                f"{len(self.train):,} images. Set train.batch_per_domain={settings.batch_size // domains_per_batch}, "
                "which repeats a small source, or leave it out of sources."
            )

    def _epoch_order(self, domains_per_batch: int | None, random: Generator) -> list[Indices]:
        order, steps = self._one_pass(domains_per_batch, random), self.settings.steps_per_epoch
        while len(order) < steps:
            order += self._one_pass(domains_per_batch, random)
        return order[: steps or None]

    def _one_pass(self, domains_per_batch: int | None, random: Generator) -> list[Indices]:
        size, per_class, pool = self.settings.batch_size, self.settings.images_per_class, self._pool(random)
        per_domain = self.settings.batch_per_domain
        if per_class and (per_domain or domains_per_batch):
            who = "train.batch_per_domain" if per_domain else "This method"
            raise UserError(f"{who} fills its batches by domain, not by class. Set train.images_per_class=0.")
        if per_domain:
            order = batches_per_domain(
                self.train.domains[pool], per_domain, domains_per_batch, random, self.settings.replacement
            )
        elif domains_per_batch is not None:
            order = batches_by_domain(self.train.domains[pool], size, domains_per_batch, random)
        elif per_class:
            cameras = self.train.column("cameras")[pool]
            order = batches_by_class(self.train.labels[pool], cameras, size, per_class, random)
        else:
            order = shuffled_batches(len(pool), size, random)
        return [pool[batch] for batch in order]

    def _pool(self, random: Generator) -> Indices:
        """The images of one epoch."""
        labels, domains = self.train.labels, self.train.domains
        if self.settings.balance == "none":
            return np.arange(len(labels))
        groups = {"class": labels, "domain": domains, "both": domains * (labels.max() + 1) + labels}
        return balanced(groups[self.settings.balance], random)
