"""Runs an adapter over images. It is never shown a label."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from dgbench.adapters import Adapter
from dgbench.adapters.bn import batch_norms
from dgbench.common.errors import UserError
from dgbench.common.plugins import locate
from dgbench.common.settings import AdaptSettings, Settings
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.methods import Method
from dgbench.runs.record import Metrics
from dgbench.runs.rules import Merit, merit
from dgbench.tasks.classification import as_answers
from dgbench.tasks.task import Answers, Task, mean_over_domains
from dgbench.training.device import if_memory_runs_out

Options = Mapping[str, Any]


def new_adapter(method: Method, settings: AdaptSettings, options: Options) -> Adapter:
    kind = locate(settings.import_path)
    if not (isinstance(kind, type) and issubclass(kind, Adapter)):
        raise UserError(f"{settings.import_path} is no adapter. Derive it from dgbench.adapters.Adapter.")
    contexts = {id(part.context): part.context for part in method.parts}  # not copied, since they hold the dataset
    try:
        return kind(copy.deepcopy(method, contexts).eval(), **options)
    except (TypeError, ValueError) as error:
        raise UserError(f"adapt={settings.name} cannot be built with {dict(options)}: {error}.") from None


def require_adaptable(method: Method, settings: AdaptSettings, is_retrieval: bool) -> None:
    if is_retrieval:
        raise UserError("An adapter adjusts a classifier, and re-identification has none. Leave out adapt.")
    for options in settings.candidates:
        new_adapter(method, settings, options)


def needs_usual_mix(method: Method, settings: AdaptSettings) -> bool:
    return bool(locate(settings.import_path).uses_batch_statistics and batch_norms(method))


def shuffled_batches(count: int, size: int, seed: int) -> list[Indices]:
    """Files are sorted by class, which would leak labels into a batch's statistics. No batch is left small."""
    return np.array_split(np.random.default_rng(seed).permutation(count), max(1, round(count / size)))


@torch.no_grad()
def adapted_answers(
    task: Task, method: Method, images: ImageSet, settings: AdaptSettings, options: Options, seed: int
) -> Answers:
    answers = np.empty((len(images), method.network.head.out_features), np.float32)
    for own in adapted_apart(images):
        torch.manual_seed(seed)  # for an adapter that draws at random
        adapter = new_adapter(method, settings, options)
        for batch in shuffled_batches(len(own), settings.batch_size, seed):
            inputs = task.preprocess(images.gather(own[batch]))
            with if_memory_runs_out("adapting", "Lower adapt.batch_size"), task.runtime.autocast():
                logits = adapter(inputs) if len(batch) > 1 else method.eval()(inputs)  # one image has no statistics
            answers[own[batch]] = as_answers(logits).cpu().numpy()
    if not np.isfinite(answers).all():
        raise UserError(f"adapt={settings.name} diverged with {dict(options)}. Give it a lower rate.")
    return answers


def choose_options(
    task: Task, method: Method, val: ImageSet, adapt: AdaptSettings, settings: Settings
) -> tuple[Options, Metrics]:
    """Those that do best when it adapts to each source's validation images, and their scores there."""

    def validate(options: Options) -> tuple[Merit, Options, Metrics]:
        answers = adapted_answers(task, method, val, adapt, options, settings.seed)
        by_domain = settings.train.val_by_domain
        metrics = mean_over_domains(task.metrics, answers, val) if by_domain else task.metrics(answers, val)
        return merit(metrics[settings.eval.metric], task.loss(answers, val), settings.train.tie_break), options, metrics

    _, options, metrics = max(map(validate, adapt.candidates), key=lambda each: each[0])  # or else the first
    return options, metrics


def adapted_apart(images: ImageSet) -> Iterator[Indices]:
    """Each domain, and within a corruption each severity."""
    places = np.stack([images.domains, images.column("parts")], axis=1)
    return (np.flatnonzero((places == each).all(1)) for each in np.unique(places, axis=0))
