"""Scores a trained model on any domains."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.common.settings import AdaptSettings
from dgbench.data.copies import SEEN_FILE, Seen
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.images import Mask
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import Lookalikes, as_known, name_key, paddings, readable
from dgbench.data.table import Domain, class_union
from dgbench.inference.model import TrainedModel
from dgbench.runs.record import POOLED, StoredModel
from dgbench.tasks.base import Answers, Details
from dgbench.training.adapting import adapted_answers, require_adaptable
from dgbench.training.building import placed
from dgbench.training.device import Runtime
from dgbench.training.scoring import Scorer

log = logging.getLogger(__name__)

_OF_THE_PIXELS = ("value_range", "bands", "page")


@dataclass(frozen=True)
class Scored:
    model: TrainedModel
    answers: Answers
    adapter: str | None
    #: For each image, whether its answer is the adapter's.
    adapted: Mask

    @cached_property
    def calibrated(self) -> Answers:
        """The logits whose probabilities `predict` gives. The temperature was measured without adapting."""
        temperature = self.model.calibration.temperature if self.model.calibration else 1
        return (self.answers.T / np.where(self.adapted, 1, temperature)).T.astype(np.float32)

    @property
    def settings(self) -> dict[str, Any]:
        options = {f"method.{name}": value for name, value in self.model.test_time.items()}
        return options | ({"adapt": self.adapter} if self.adapter else {})


@dataclass(frozen=True)
class Line:
    """The scores on one domain, under one setting."""

    settings: dict[str, Any]
    target: str
    scores: dict[str, Any]
    details: Details


class Evaluation:
    def __init__(self, model: TrainedModel, data: LoadedDataset, targets: Sequence[str], runtime: Runtime) -> None:
        """On the test images of `targets`, for `model` and its test-time variants."""
        stored = model.stored
        self.scorer = Scorer(model.settings, runtime)
        seen = _seen_by(model, data)
        self.images, self.classes = _test_images(model, data, targets)
        self.scorer.check_targets(self.images)
        #: For each domain: its images that the run has seen, and whether the domain itself is new to it.
        self.copies: dict[str, int | None] = dict.fromkeys(targets)
        if seen:
            self._leave_out(seen.includes(data, self.images), stored, data)
        if any(getattr(data.settings, key) != getattr(stored.settings.dataset, key) for key in _OF_THE_PIXELS):
            self.copies = dict.fromkeys(self.copies)  # a copy now has other pixels
        self.unseen = {name: _is_unseen(stored, data, name, self.copies[name]) for name in self.copies}

    def _leave_out(self, is_seen: Mask, stored: StoredModel, data: LoadedDataset) -> None:
        """A domain of which nothing is left gets no line."""
        images, kept = self.images, ~is_seen
        for place, domain in enumerate(images.members):
            own, stay = images.domains == place, _is_official(stored, data, domain.name)
            self.copies[domain.name] = count = int(is_seen[own].sum())
            kept[own] |= stay
            if count:
                log.warning(
                    "%d of %d images of %s are copies of images that the run learnt or selected on, or share a group "
                    "with those. They %s. (If equal names stand for different groups, rename those.)",
                    *(count, own.sum(), domain.name, "stay in the score, as published" if stay else "are left out"),
                )
        if not kept.any():
            raise UserError(
                "The run trained on all these images, or on their groups, so none is left to score. "
                "Name new ones, as dataset=folder dataset.path=FOLDER. If equal names stand for different groups, "
                "add dataset.columns.group=none."
            )
        left, places = np.unique(images.domains[kept], return_inverse=True)
        members, pixels = [images.members[place] for place in left], [images.pixels[place] for place in left]
        self.images = replace(images.take(kept), members=members, pixels=pixels, domains=places)
        self.copies = {domain.name: self.copies[domain.name] for domain in members}
        self.scorer.check_targets(self.images)

    def score(self, model: TrainedModel, adapt: AdaptSettings | None = None, usual_mix: bool = False) -> Scored:
        images, method = self.images, placed(model.method, self.scorer.runtime)
        self.scorer.task = model.task  # with what validation gave for this variant
        if adapt is None:
            return Scored(model, self.scorer.answers(method, images), None, np.zeros(len(images), bool))
        require_adaptable(method, adapt)
        answers, adapted = adapted_answers(self.scorer, method, images, adapt, adapt.candidates[0], not usual_mix)
        return Scored(model, answers, adapt.name, adapted)

    def lines(self, scored: Scored) -> Iterator[Line]:
        """One for each domain, and one for all of them together."""
        images = self.images
        metrics, parts = self.scorer.held_out(scored.answers, images)
        names = [domain.name for domain in images.members]
        found = [(name, self.unseen[name], images.domains == at, parts[name].metrics) for at, name in enumerate(names)]
        if len(names) > 1:
            least = min(self.unseen.values(), key=("no", "unsure", "yes").index)
            found.append((POOLED, least, images.counted(), metrics))
        for name, unseen, own, scores in found:
            counts = {"unseen": unseen, "images": int(own.sum()), "copies": self._copies_in(own)}
            counts |= {"adapted": int(scored.adapted[own].sum())} if scored.adapter else {}
            is_calibrated = scored.model.calibration and not scored.adapted[own].any()
            calibrated = scored.calibrated[own] if is_calibrated else None
            details = self.scorer.task.details(scored.answers[own], calibrated, images.take(own), self.classes)
            if self.scorer.task.names_one_class:
                estimate = None if scored.adapted[own].any() else scored.model.estimated_accuracy(scored.answers[own])
                details["What `predict` would estimate without the labels"] = {"estimated_accuracy": estimate}
            yield Line(scored.settings, name, counts | scores, details)

    def rows(self, scored: Scored) -> Iterator[dict[str, Any]]:
        """One for each image."""
        images, task = self.images, self.scorer.task
        for index, name in enumerate(images.names()):
            place = {"image": readable(name), "domain": images.members[images.domains[index]].name}
            label = (
                images.labels[index] if task.label_kind == "class" else images.take(np.array([index])).annotations()[0]
            )
            verdict = task.verdict(scored.calibrated[index], label, self.classes)
            yield scored.settings | place | verdict

    def _copies_in(self, own: Mask) -> int | None:
        """Of the domains that these images belong to. None if the run cannot tell."""
        counts = [self.copies[self.images.members[place].name] for place in np.unique(self.images.domains[own])]
        return None if None in counts else sum(filter(None, counts))


def _seen_by(model: TrainedModel, data: LoadedDataset) -> Seen | None:
    """An older run did not store it, so then only its own dataset can tell."""
    if seen := Seen.load(model.folder.path / SEEN_FILE):
        return seen
    sources = model.stored.sources
    if all(name in data.domains and data.fingerprint(name) == known for name, known in sources.items()):
        domains, decoded = [data.domains[name] for name in sources], data.decode(list(sources))
        classes = class_union(domains)
        return Seen.of(data, pooled(domains, decoded, "train", classes), pooled(domains, decoded, "val", classes))
    log.warning(
        "The run's folder has no %s, so copies of its training images cannot be found, and no domain is called unseen. "
        "A run that is trained anew has one.",
        SEEN_FILE,
    )
    return None


def _is_official(stored: StoredModel, data: LoadedDataset, domain: str) -> bool:
    """Whether it is a held-out domain of the run's published dataset. That keeps its split, as in the record."""
    return data.is_published and data.settings.name == stored.settings.dataset.name and domain not in stored.sources


def _is_unseen(stored: StoredModel, data: LoadedDataset, domain: str, copies: int | None) -> str:
    """A domain that has a source's name, or some of its images, may be more of that source."""
    if data.fingerprint(domain) in stored.sources.values():
        return "no"
    is_official = _is_official(stored, data, domain)
    has_its_name = not {name_key(domain), *paddings(domain)}.isdisjoint(map(name_key, stored.sources))
    if copies is None or (copies and not is_official) or has_its_name:
        return "unsure"
    return "yes"


def _with_classes_of(model: TrainedModel, domain: Domain, choice: Lookalikes | None) -> Domain:
    keys = set(map(name_key, model.classes))

    def is_known(name: str) -> bool:
        return name_key(name) in keys

    return replace(domain, classes=tuple(as_known("class", name, is_known, choice) for name in domain.classes))


def _test_images(model: TrainedModel, data: LoadedDataset, targets: Sequence[str]) -> tuple[ImageSet, list[str]]:
    """And what their labels stand for. Classes are matched by name."""
    domains = [_with_classes_of(model, data.domains[name], data.settings.options.get("lookalikes")) for name in targets]
    model.task.check_domains(model.classes, domains, "test")
    classes = model.task.label_names(model.classes, domains, "test")
    if model.task.names_one_class and (unknown := classes[len(model.classes) :]):
        log.warning("The run does not know the class %s, so those images count as errors.", listing(unknown))
    model.task.say_what_is_unscored(model.classes, domains)
    decoded = data.decode(targets)
    data.warn_of_losses(targets)
    if skipped := sum(len(each.unreadable) for each in decoded):
        log.warning("%d unreadable images are skipped. `dgbench data check` names them.", skipped)
    return pooled(domains, decoded, "test", classes), classes
