"""Scores a trained model on any domains."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dgbench.common.devices import memory_format
from dgbench.common.errors import UserError, listing
from dgbench.common.settings import AdaptSettings, AugmentSettings
from dgbench.data.batches import Preprocessor
from dgbench.data.copies import SEEN_FILE, Seen
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.images import Indices, Mask
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import name_key, not_among, readable
from dgbench.data.table import class_union
from dgbench.inference.class_mix import forces_a_mix, say_not_adapted
from dgbench.inference.interval import accuracy_interval
from dgbench.inference.model import TrainedModel
from dgbench.runs.description import Description
from dgbench.runs.record import POOLED
from dgbench.tasks.classification import Classification
from dgbench.tasks.metrics import calibration_error, probabilities_of
from dgbench.tasks.retrieval import Retrieval
from dgbench.tasks.task import Answers, Task
from dgbench.training.adapting import adapted_answers, adapted_apart, needs_usual_mix, require_adaptable
from dgbench.training.device import Runtime
from dgbench.training.scoring import target_metrics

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
        temperature = self.model.trust.temperature if self.model.trust else 1
        return self.answers / np.where(self.adapted, 1, temperature).astype(np.float32)[:, None]

    @property
    def settings(self) -> dict[str, Any]:
        options = {f"method.{name}": value for name, value in self.model.test_time.items()}
        return options | ({"adapt": self.adapter} if self.adapter else {})


class Evaluation:
    def __init__(self, model: TrainedModel, data: LoadedDataset, targets: Sequence[str], runtime: Runtime) -> None:
        """On the test images of `targets`, for `model` and its test-time variants."""
        description, backbone = model.description, model.description.backbone
        if data.settings.task != description.dataset.task:
            raise UserError(
                f"The run was trained for {description.dataset.task}, but {data.settings.name} is for "
                f"{data.settings.task}. Name another dataset."
            )
        self.dataset = data.settings.name
        preprocess = Preprocessor(backbone.mean, backbone.std, AugmentSettings(), runtime.device)
        self.task: Task = (Retrieval if model.embeds else Classification)(preprocess, runtime)
        seen = _seen_by(model, data)
        self.images, self.classes = _test_images(model, data, targets)
        self.task.check_targets(self.images)
        #: For each domain: its images that the run has seen, and whether the domain itself is new to it.
        self.copies: dict[str, int | None] = dict.fromkeys(targets)
        if seen:
            self._leave_out(seen.includes(data, self.images), description, data)
        if any(getattr(data.settings, key) != getattr(description.dataset, key) for key in _OF_THE_PIXELS):
            self.copies = dict.fromkeys(self.copies)  # a copy now has other pixels
        self.unseen = {name: _is_unseen(description, data, name, self.copies[name]) for name in self.copies}

    def _leave_out(self, is_seen: Mask, description: Description, data: LoadedDataset) -> None:
        """A domain of which nothing is left gets no line."""
        images, kept = self.images, ~is_seen
        for place, domain in enumerate(images.members):
            own, stay = images.domains == place, _is_official(description, data, domain.name)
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
        self.task.check_targets(self.images)

    def score(self, model: TrainedModel, adapt: AdaptSettings | None = None, usual_mix: bool = False) -> Scored:
        images, device = self.images, self.task.runtime.device
        method = model.method.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        adapted = np.full(len(images), adapt is not None)
        if adapt is None:
            return Scored(model, self.task.predict(method, images), None, adapted)
        require_adaptable(method, adapt, model.embeds)
        answers = adapted_answers(self.task, method, images, adapt, adapt.candidates[0], model.description.seed)
        if needs_usual_mix(method, adapt) and not usual_mix:
            plain = self.task.predict(method, images)
            for own in adapted_apart(images):
                if forces_a_mix(plain[own], answers[own]):
                    say_not_adapted(adapt.name, f"Images of {images.members[images.domains[own[0]]].name}")
                    answers[own], adapted[own] = plain[own], False
        return Scored(model, answers, adapt.name, adapted)

    def lines(self, scored: Scored, rule: str) -> Iterator[dict[str, Any]]:
        """One for each domain, and one for all of them together."""
        images = self.images
        metrics, parts = target_metrics(self.task, scored.answers, images)
        names = [domain.name for domain in images.members]
        found = [(name, self.unseen[name], images.domains == at, parts[name].metrics) for at, name in enumerate(names)]
        if len(names) > 1:
            least = min(self.unseen.values(), key=("no", "unsure", "yes").index)
            found.append((POOLED, least, images.counted(), metrics))
        place = {"run": scored.model.description.run_id, "rule": rule, **scored.settings, "dataset": self.dataset}
        for name, unseen, own, scores in found:
            line = place | {"target": name, "unseen": unseen, "images": int(own.sum())}
            line["copies"] = self._copies_in(own)
            line |= ({"adapted": int(scored.adapted[own].sum())} if scored.adapter else {}) | scores
            yield line if scored.model.embeds else line | self._details(scored, own)

    def rows(self, scored: Scored) -> Iterator[dict[str, Any]]:
        """One for each image."""
        images, confidence = self.images, probabilities_of(scored.calibrated).max(1)
        for index, name in enumerate(images.names()):
            label, prediction = images.labels[index], scored.answers[index].argmax()
            yield scored.settings | {
                "image": readable(name),
                "domain": images.members[images.domains[index]].name,
                "label": self.classes[label],
                "prediction": self.classes[prediction],
                "correct": "yes" if label == prediction else "no",
                "confidence": f"{confidence[index]:.6g}",
            }

    def _copies_in(self, own: Mask) -> int | None:
        """Of the domains that these images belong to. None if the run cannot tell."""
        counts = [self.copies[self.images.members[place].name] for place in np.unique(self.images.domains[own])]
        return None if None in counts else sum(filter(None, counts))

    def _details(self, scored: Scored, own: Mask) -> dict[str, Any]:
        images, is_calibrated = self.images.take(own), scored.model.trust and not scored.adapted[own].any()
        right, groups = scored.answers[own].argmax(1) == images.labels, _groups(images)
        low, high = accuracy_interval(right, groups)
        recalls = {name: right[images.labels == label] for label, name in enumerate(self.classes)}
        return {
            "accuracy_low": low,
            "accuracy_high": high,
            "groups": None if groups is None else len(np.unique(groups)),
            "calibrated_error": calibration_error(scored.calibrated[own], images.labels) if is_calibrated else None,
            **{f"recall({name})": 100 * float(each.mean()) if len(each) else None for name, each in recalls.items()},
        }


def _groups(images: ImageSet) -> Indices | None:
    """An image without a group is one of its own."""
    groups = images.column("groups") + images.column("patients")  # a dataset has one or the other
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.where(groups == 0, len(groups) + np.arange(len(groups)), numbers) if groups.any() else None


def _seen_by(model: TrainedModel, data: LoadedDataset) -> Seen | None:
    """An older run did not store it, so then only its own dataset can tell."""
    if seen := Seen.load(model.folder.path / SEEN_FILE):
        return seen
    sources = model.description.sources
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


def _is_official(description: Description, data: LoadedDataset, domain: str) -> bool:
    """Whether it is a held-out domain of the run's published dataset. That keeps its split, as in the record."""
    return data.is_published and data.settings.name == description.dataset.name and domain not in description.sources


def _is_unseen(description: Description, data: LoadedDataset, domain: str, copies: int | None) -> str:
    """A domain that has a source's name, or some of its images, may be more of that source."""
    if data.fingerprint(domain) in description.sources.values():
        return "no"
    is_official = _is_official(description, data, domain)
    if copies is None or (copies and not is_official) or name_key(domain) in map(name_key, description.sources):
        return "unsure"
    return "yes"


def _test_images(model: TrainedModel, data: LoadedDataset, targets: Sequence[str]) -> tuple[ImageSet, list[str]]:
    """And what their labels stand for. Classes are matched by name."""
    domains = [data.domains[name] for name in targets]
    classes = class_union(domains)
    if not model.embeds:
        unknown = not_among(classes, model.classes)
        if unknown == classes:
            raise UserError(
                f"{listing(targets)} (classes {listing(classes)}) shares no class with the run "
                f"(classes {listing(model.classes)}). Rename its classes to match, or use `dgbench predict`."
            )
        if unknown:
            log.warning("The run does not know the class %s, so those images count as errors.", listing(unknown))
        classes = model.classes + unknown
    decoded = data.decode(targets)
    data.warn_of_losses(targets)
    if skipped := sum(len(each.unreadable) for each in decoded):
        log.warning("%d unreadable images are skipped. `dgbench data check` names them.", skipped)
    return pooled(domains, decoded, "test", classes), classes
