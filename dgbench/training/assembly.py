"""A planned run's parts: its images, its clock and its method. Only here is torch first imported."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.data.cache import Decoded
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.table import without_straddling
from dgbench.methods import Method
from dgbench.training.building import Blueprint, placed
from dgbench.training.device import choose_runtime
from dgbench.training.plan import Run
from dgbench.training.probing import FeatureCache, anchor_of, require_what_a_probe_needs
from dgbench.training.schedule import Clock
from dgbench.training.scoring import Scorer
from dgbench.training.seeds import SETUP, reseed
from dgbench.training.solving import HeadSolver
from dgbench.training.sources import Sources


class Assembly:
    def __init__(
        self, run: Run, device: str | None = None, *, on_images: bool = False, without_backbone: bool = False
    ) -> None:
        """A probe gets cached features, unless `on_images`. It then has its backbone, unless `without_backbone`."""
        settings = run.settings
        self.run, self._lacks_backbone = run, without_backbone
        self.runtime = choose_runtime(device or settings.device, settings.precision, settings.speed)
        if settings.is_probe:
            require_what_a_probe_needs(run)
        self._features = FeatureCache(run, self.runtime) if settings.is_probe and not on_images else None
        self.scorer = Scorer(settings, self.runtime, on_features=self._features is not None)
        train = self._pooled(run.sources, "train")
        if settings.train.data_share < 1:
            kept = np.random.RandomState(0).permutation(len(train))[: round(settings.train.data_share * len(train))]
            train = train.take(np.sort(kept))
        self.sources = Sources(
            train,
            self._without_leaks(self._pooled(run.sources, "val"), "val"),
            self.scorer.preprocess,
            settings.train,
            run.task,
        )
        self._clocks: dict[int | None, Clock] = {}

    @cached_property
    def target(self) -> ImageSet:
        return self._without_leaks(self._pooled(self.run.targets, "test"), "test")

    @property
    def target_out(self) -> ImageSet:
        """Under DomainBed's protocol: the held-out images that are not scored, by which its oracle chooses."""
        names = self.run.targets
        images = pooled(self.run.domains(names), self._inputs(names), "val", self.run.label_names("test"))
        return self._without_leaks(images, "out")

    @cached_property
    def solver(self) -> HeadSolver | None:
        if not self.run.settings.train.solve:
            return None
        return HeadSolver(self.sources, self.scorer, self.run.classes, anchor_of(self.run))

    def clock(self, domains_per_batch: int | None) -> Clock:
        if (train := self.run.settings.train).solve:  # which counts as one step
            return Clock(train.model_copy(update={"epochs": 1, "steps": None, "final_weight_decay": None}), (1,))
        if domains_per_batch not in self._clocks:
            self._clocks[domains_per_batch] = self.sources.clock(domains_per_batch, self.run.settings.seed)
        return self._clocks[domains_per_batch]

    @cached_property
    def method_to_train(self) -> Method:
        """The one that is checked is the one that trains."""
        return self.method(training=True)

    def method(self, *, training: bool) -> Method:
        """A new one, with its initial weights."""
        run, sources = self.run, self.sources
        width = sources.train.pixels[0].shape[1] if self._features else int(self._lacks_backbone)
        blueprint = Blueprint(
            run.settings, run.classes, run.sources, run.weights_file, sources.class_weights(run.classes), width
        )

        def build(clock: Clock) -> Method:
            reseed(run.settings.seed, SETUP)
            return blueprint.method(clock.epochs, clock.steps, training=training)

        method = build(self.clock(None))
        # A method is told the run's length, but one that asks for batches by domain changes it.
        if self.clock(method.domains_per_batch) != self.clock(None):
            method = build(self.clock(method.domains_per_batch))
        return placed(method, self.runtime, run.settings.cache_dir)

    def counts(self) -> dict[str, int]:
        counts = {
            "train": len(self.sources.train),
            "val": len(self.sources.val),
            "test": len(self.target) if self.run.targets else 0,
        }
        if self.run.settings.dataset.skip_unreadable:
            images = self.run.data.decode(self.run.sources + self.run.targets)
            counts["skipped"] = sum(len(each.unreadable) for each in images)
        return counts

    def _pooled(self, names: Sequence[str], split: Literal["train", "val", "test"]) -> ImageSet:
        domains = self.run.domains(names) if split == "test" else without_straddling(self.run.domains(names))
        images = pooled(domains, self._inputs(names), split, self.run.label_names(split))
        if self.run.settings.augment.crop_original and names == self.run.sources:
            return replace(images, aspects=[self.run.data.aspects(name) for name in names])
        return images

    def _without_leaks(self, images: ImageSet, split: Literal["val", "test", "out"]) -> ImageSet:
        if split not in self.run.left_out:
            return images
        leak = self.run.leaks[split]
        rest = images.take(~leak.among)
        if split == "val" and not len(rest):
            raise UserError(
                f"All {len(images):,} validation images are copies of training images, such as {leak.copies.example}. "
                "Validate on other images; or leave that split out of the dataset, and dgbench makes its own."
            )
        if split == "test" and len(emptied := np.setdiff1d(images.domains, rest.domains)):
            copies, groups = leak.copies.example, leak.shared_groups.example
            causes = [
                copies and f"They are copies of source images, such as {copies}.",
                groups
                and f"They share their group with source images, such as {groups}. If equal names stand for different "
                "groups, put the domain's name in front of each. If groups may span domains, as when the question is "
                "a new scanner and not a new patient, set dataset.columns.group=none.",
            ]
            raise UserError(
                f"No held-out image of {listing(images.members[place].name for place in emptied)} is unseen. "
                f"{' '.join(filter(None, causes))} Otherwise change target or sources."
            )
        return rest

    def _inputs(self, names: Sequence[str]) -> list[Decoded]:
        images = self.run.data.decode(names)
        if self._features is None:
            return images
        return [Decoded(self._features.of(name), each.findings) for name, each in zip(names, images, strict=True)]  # type: ignore[arg-type]
