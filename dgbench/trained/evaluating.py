"""Scores a trained model on any domains."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from dgbench.data.batching.preprocessing import Preprocessor
from dgbench.data.images.image_set import ImageSet, class_union, pooled
from dgbench.data.images.sources import Indices, Mask
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import name_key, not_among, readable
from dgbench.engine.adapting import adapted_answers, require_adaptable
from dgbench.engine.device import Runtime
from dgbench.engine.scoring import target_metrics
from dgbench.engine.tasks.classification import Classification
from dgbench.engine.tasks.metrics import calibration_error
from dgbench.engine.tasks.retrieval import Retrieval
from dgbench.engine.tasks.task import Answers, Task
from dgbench.errors import UserError, listing
from dgbench.runs.description import Description
from dgbench.runs.record import POOLED
from dgbench.settings import AdaptSettings, AugmentSettings
from dgbench.trained.distances import familiarity_cells, measuring
from dgbench.trained.interval import accuracy_interval
from dgbench.trained.model import TrainedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    model: TrainedModel
    answers: Answers
    #: Each image's, from the training images. None if the model has no statistics of those.
    distances: np.ndarray | None
    adapter: str | None

    @cached_property
    def calibrated(self) -> Answers:
        """The probabilities that `predict` gives."""
        temperature = self.model.trust.temperature if self.model.trust and not self.adapter else 1
        return softmax(self.answers / temperature, axis=1)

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
        self.images, self.classes = _test_images(model, data, targets)
        self.task.check_targets(self.images)
        self.unseen = {name: _is_unseen(description, data, name) for name in targets}

    def score(self, model: TrainedModel, adapt: AdaptSettings | None = None) -> Scored:
        method = model.method.to(self.task.runtime.device)
        if adapt:
            require_adaptable(method, adapt, model.embeds)
        with measuring(model) as distances:
            answers = self.task.predict(method, self.images)
        if adapt:
            answers = adapted_answers(
                self.task, method, self.images, adapt, adapt.candidates[0], model.description.seed
            )
        return Scored(model, answers, np.array(distances) if distances else None, adapt.name if adapt else None)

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
            line = place | {"target": name, "unseen": unseen, "images": int(own.sum()), **scores}
            yield line if scored.model.embeds else line | self._details(scored, own)

    def rows(self, scored: Scored) -> Iterator[dict[str, Any]]:
        """One for each image."""
        images, probabilities, trust = self.images, scored.calibrated, scored.model.trust
        for index, name in enumerate(images.names()):
            label, prediction = images.labels[index], probabilities[index].argmax()
            distance = None if scored.distances is None else scored.distances[index]
            yield scored.settings | {
                "image": readable(name),
                "domain": images.members[images.domains[index]].name,
                "label": self.classes[label],
                "prediction": self.classes[prediction],
                "correct": "yes" if label == prediction else "no",
                "confidence": f"{probabilities[index].max():.6g}",
                **familiarity_cells(distance, trust),
            }

    def _details(self, scored: Scored, own: Mask) -> dict[str, Any]:
        images, trust = self.images.take(own), scored.model.trust
        right, groups = scored.answers[own].argmax(1) == images.labels, _groups(images)
        low, high = accuracy_interval(right, groups)
        distances = None if scored.distances is None else scored.distances[own]
        recalls = {name: right[images.labels == label] for label, name in enumerate(self.classes)}
        return {
            "accuracy_low": low,
            "accuracy_high": high,
            "groups": None if groups is None else len(np.unique(groups)),
            "calibrated_error": calibration_error(scored.answers[own] / trust.temperature, images.labels)
            if trust and not scored.adapter
            else None,
            "distance": None if distances is None else float(np.median(distances)),
            "unfamiliar": None if distances is None or not trust else 100 * float((distances > trust.limit).mean()),
            **{f"recall({name})": 100 * float(each.mean()) if len(each) else None for name, each in recalls.items()},
        }


def _groups(images: ImageSet) -> Indices | None:
    """An image without a group is one of its own."""
    groups = images.column("groups") + images.column("patients")  # a dataset has one or the other
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.where(groups == 0, len(groups) + np.arange(len(groups)), numbers) if groups.any() else None


def _is_unseen(description: Description, data: LoadedDataset, domain: str) -> str:
    """As far as can be told from whole domains' fingerprints and names."""
    if data.fingerprint(domain) in description.sources.values():
        log.warning("The run trained on %s, so that is no score on an unseen domain.", domain)
        return "no"
    if name_key(domain) in map(name_key, description.sources):
        log.warning("The run trained on a domain called %s, whose images or splits were not quite these.", domain)
        return "unsure"
    return "yes" if data.settings.limit in (None, description.dataset.limit) else "unsure"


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
