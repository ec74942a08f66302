"""Scores a trained model on any domains."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from dgbench.data.batching.preprocessing import Preprocessor
from dgbench.data.images.image_set import ImageSet, class_union, pooled
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import name_key, not_among
from dgbench.engine.device import Runtime
from dgbench.engine.scoring import target_metrics
from dgbench.engine.tasks.classification import Classification
from dgbench.engine.tasks.retrieval import Retrieval
from dgbench.engine.tasks.task import Task
from dgbench.errors import UserError, listing
from dgbench.runs.description import Description
from dgbench.runs.record import POOLED
from dgbench.settings import AugmentSettings
from dgbench.trained.model import TrainedModel

log = logging.getLogger(__name__)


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
        self.images = _test_images(model, data, targets)
        self.task.check_targets(self.images)
        self.unseen = {name: _is_unseen(description, data, name) for name in targets}

    def lines(self, model: TrainedModel, rule: str) -> Iterator[dict[str, Any]]:
        """One for each domain, and one for all of them together."""
        answers = self.task.predict(model.method.to(self.task.runtime.device), self.images)
        metrics, parts = target_metrics(self.task, answers, self.images)
        names = [domain.name for domain in self.images.members]
        found = [(name, self.unseen[name], parts[name].count, parts[name].metrics) for name in names]
        least = min(self.unseen.values(), key=("no", "unsure", "yes").index)
        if len(names) > 1:
            found.append((POOLED, least, int(self.images.counted().sum()), metrics))
        options = {f"method.{name}": value for name, value in model.test_time.items()}
        for name, unseen, count, scores in found:
            place = {"run": model.description.run_id, "rule": rule, **options, "dataset": self.dataset, "target": name}
            yield place | {"unseen": unseen, "images": count, **scores}


def _is_unseen(description: Description, data: LoadedDataset, domain: str) -> str:
    """As far as can be told from whole domains' fingerprints and names."""
    if data.fingerprint(domain) in description.sources.values():
        log.warning("The run trained on %s, so that is no score on an unseen domain.", domain)
        return "no"
    if name_key(domain) in map(name_key, description.sources):
        log.warning("The run trained on a domain called %s, whose images or splits were not quite these.", domain)
        return "unsure"
    return "yes" if data.settings.limit in (None, description.dataset.limit) else "unsure"


def _test_images(model: TrainedModel, data: LoadedDataset, targets: Sequence[str]) -> ImageSet:
    """Classes are matched by name."""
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
    return pooled(domains, decoded, "test", classes)
