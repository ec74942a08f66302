"""Builds a planned run's method and image sets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, Protocol

import numpy as np

from dgbench.common.devices import memory_format
from dgbench.common.errors import UserError, listing
from dgbench.common.settings import Settings
from dgbench.data.batches import AsTheyAre, Preprocessor
from dgbench.data.cache import Decoded
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.table import without_straddling
from dgbench.methods import Context, Method
from dgbench.methods.combination import build_method
from dgbench.models.building import build_network
from dgbench.models.network import Network
from dgbench.models.probe import ProbeOnFeatures
from dgbench.models.weights import Weights
from dgbench.tasks.classification import Classification
from dgbench.tasks.retrieval import Retrieval
from dgbench.training.adapting import require_adaptable
from dgbench.training.clock import Clock
from dgbench.training.convolutions import choose_convolutions
from dgbench.training.device import Runtime, choose_runtime
from dgbench.training.features import FeatureCache, require_what_a_probe_needs
from dgbench.training.plan import Run
from dgbench.training.seeds import SETUP, reseed
from dgbench.training.sources import Sources


class Assembly:
    def __init__(self, run: Run, device: str | None = None, *, on_images: bool = False) -> None:
        """A probe gets cached features and no backbone, unless `on_images`."""
        settings = run.settings
        self.run = run
        self.runtime = choose_runtime(device or settings.device, settings.precision, settings.speed)
        if settings.is_probe:
            require_what_a_probe_needs(run)
        self._features = FeatureCache(run, self.runtime) if settings.is_probe and not on_images else None
        self.preprocess = (AsTheyAre if self._features else Preprocessor)(
            settings.backbone.mean, settings.backbone.std, settings.augment, self.runtime.device
        )
        self.task = (Retrieval if run.is_retrieval else Classification)(self.preprocess, self.runtime)
        train = self._pooled(run.sources, "train")
        if settings.train.data_share < 1:
            kept = np.random.RandomState(0).permutation(len(train))[: round(settings.train.data_share * len(train))]
            train = train.take(np.sort(kept))
        self.sources = Sources(
            train,
            self._without_leaks(self._pooled(run.sources, "val"), "val"),
            self.preprocess,
            settings.train,
        )
        self._clocks: dict[int | None, Clock] = {}

    @cached_property
    def target(self) -> ImageSet:
        return self._without_leaks(self._pooled(self.run.targets, "test"), "test")

    @property
    def target_out(self) -> ImageSet:
        """Under DomainBed's protocol: the held-out images that are not scored, by which its oracle chooses."""
        names = self.run.targets
        images = pooled(self.run.domains(names), self._inputs(names), "val", self.run.class_names("test"))
        return self._without_leaks(images, "out")

    @property
    def target_count(self) -> int:
        return len(self.target) if self.run.targets else 0

    def clock(self, domains_per_batch: int | None) -> Clock:
        if domains_per_batch not in self._clocks:
            self._clocks[domains_per_batch] = self.sources.clock(domains_per_batch, self.run.settings.seed)
        return self._clocks[domains_per_batch]

    def method(self, *, training: bool) -> Method:
        weights = self.sources.class_weights(self.run.classes)
        width = self.sources.train.pixels[0].shape[1] if self._features else None
        build = partial(
            new_method, self.run, self.runtime, class_weights=weights, training=training, feature_width=width
        )
        method = build(self.clock(None))
        # A method is told the run's length, but one that asks for batches by domain changes it.
        if self.clock(method.domains_per_batch) != self.clock(None):
            method = build(self.clock(method.domains_per_batch))
        return method

    def counts(self) -> dict[str, int]:
        counts = {"train": len(self.sources.train), "val": len(self.sources.val), "test": self.target_count}
        if self.run.settings.dataset.skip_unreadable:
            images = self.run.data.decode(self.run.sources + self.run.targets)
            counts["skipped"] = sum(len(each.unreadable) for each in images)
        return counts

    def check(self) -> None:
        """Raise if the run could not train or be scored."""
        sources = listing(self.run.sources)
        if not len(self.sources.train):
            raise UserError(f"The sources ({sources}) have no training images. Check the dataset's splits.")
        if not len(self.sources.val):
            raise UserError(
                f"The sources ({sources}) leave no validation images. "
                f"Give each class two images or more, or raise dataset.limit."
            )
        for place, name in enumerate(self.run.sources):
            if place not in self.sources.train.domains and place not in self.sources.val.domains:
                raise UserError(
                    f"The source {name} has no readable training images. Make it the target, or leave it out."
                )
        if self.run.targets:
            self.task.check_targets(self.target)
        self.task.check(self.sources.val, f"the validation images of {sources}")
        if self.run.is_retrieval and self.run.settings.train.probe_first:
            raise UserError("Re-identification scores features, and no head. Leave out train.probe_first.")
        method = self.method(training=True)
        if self.run.settings.train.lora_rank:
            _require_something_to_train(method)
        if adapt := self.run.settings.adapt:
            require_adaptable(method, adapt, self.run.is_retrieval)
        first = self.sources.epoch_order(method, np.random.default_rng(0))[0]
        if len(first) == 1:
            try:
                method.network(self.preprocess(self.sources.train.gather(first)))
            except ValueError:
                raise UserError(
                    "BatchNorm cannot train on a batch of one image whose features shrink to one pixel. "
                    "Raise train.batch_size."
                ) from None

    def _pooled(self, names: Sequence[str], split: Literal["train", "val", "test"]) -> ImageSet:
        domains = self.run.domains(names) if split == "test" else without_straddling(self.run.domains(names))
        images = pooled(domains, self._inputs(names), split, self.run.class_names(split))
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


def _require_something_to_train(method: Method) -> None:
    for name, members in method.parameter_sets().items():
        groups = [each["params"] if isinstance(each, Mapping) else [each] for each in members]
        if not any(parameter.requires_grad for group in groups for parameter in group):
            raise UserError(f"LoRA freezes all that this method's {name} step would train. Set train.lora_rank=0.")


class Blueprint(Protocol):
    """As much of a run as its method depends on, which a forecast knows without the data."""

    @property
    def settings(self) -> Settings: ...
    @property
    def classes(self) -> Sequence[str]: ...
    @property
    def sources(self) -> Sequence[str]: ...
    @property
    def weights(self) -> Weights | None: ...


def new_method(
    run: Blueprint,
    runtime: Runtime,
    clock: Clock,
    class_weights: Sequence[float] | None = None,
    *,
    training: bool,
    feature_width: int | None = None,
) -> Method:
    """The method with its initial weights. Only one for scoring is given the test-time options.

    With `feature_width`, it takes features in place of images.
    """
    settings = run.settings
    reseed(settings.seed, SETUP)
    context = Context(
        classes=len(run.classes),
        domains=len(run.sources),
        epochs=clock.epochs,
        steps=clock.steps,
        class_names=tuple(run.classes),
        domain_names=tuple(run.sources),
        new_network=partial(_new_network, run, feature_width),
        class_weights=class_weights,
        label_smoothing=settings.train.label_smoothing,
        triplet=settings.train.triplet,
        mean=settings.backbone.mean,
        std=settings.backbone.std,
        lr=settings.train.lr,
        weight_decay=settings.train.weight_decay,
    )
    method = build_method(settings.method, context, training=training)
    choose_convolutions(method, runtime, settings.cache_dir)
    return method.to(runtime.device, memory_format=memory_format(runtime.device))  # type: ignore[call-overload]


def _new_network(run: Blueprint, feature_width: int | None, outputs: int) -> Network:
    settings, weights = run.settings, run.weights.file if run.weights else None
    if feature_width:
        network: Network = ProbeOnFeatures(settings.backbone.name, settings.dataset.size, outputs, feature_width)
    else:
        network = build_network(settings.backbone, weights, settings.dataset.size, outputs, settings.train.lora_rank)
    if settings.train.backbone_lr_scale == 0 or settings.is_probe:
        network.freeze_backbone()
    elif settings.train.freeze_bn:
        network.freeze_batch_norm()
    network.dropout = settings.train.dropout
    return network
