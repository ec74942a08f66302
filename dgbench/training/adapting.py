"""Runs an adapter over images. It is never shown a label."""

import copy
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from dgbench.adapters import Adapter
from dgbench.adapters.bn import batch_norms
from dgbench.common.errors import UserError
from dgbench.common.plugins import locate
from dgbench.common.settings import AdaptSettings
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices, Mask, Pixels
from dgbench.methods import Method
from dgbench.runs.record import Metrics
from dgbench.tasks import Answers
from dgbench.training.scoring import Scorer

log = logging.getLogger(__name__)

Options = Mapping[str, Any]

#: The share of the images by which an adapter may change the mix of the labels in any case.
_HARMLESS_SHARE = 0.1
#: In a clear cluster, the mean lead over the next class is this many deviations. Cutting one blob in two gives 1.3.
_CLEAR_LEAD = 3
_SMALLEST_CLUSTER = 8


def new_adapter(method: Method, settings: AdaptSettings, options: Options) -> Adapter:
    kind = locate(settings.import_path)
    if not (isinstance(kind, type) and issubclass(kind, Adapter)):
        raise UserError(f"{settings.import_path} is no adapter. Derive it from dgbench.adapters.Adapter.")
    contexts = {id(part.context): part.context for part in method.parts}  # which need no copies
    try:
        return kind(copy.deepcopy(method, contexts).eval(), **options)
    except (TypeError, ValueError) as error:
        raise UserError(f"adapt={settings.name} cannot be built with {dict(options)}: {error}.") from None


def require_adaptable(method: Method, settings: AdaptSettings) -> None:
    method.context.task.require_classes("An adapter", "Leave out adapt.")
    for options in settings.candidates:
        new_adapter(method, settings, options)


def shuffled_batches(count: int, size: int, seed: int) -> list[Indices]:
    """Files are sorted by class, which would leak labels into a batch's statistics. No batch is left small."""
    return np.array_split(np.random.default_rng(seed).permutation(count), max(1, round(count / size)))


def adapted_to_one_site(
    scorer: Scorer,
    method: Method,
    batches: Iterable[tuple[Indices, Pixels]],
    count: int,
    adapt: AdaptSettings,
    options: Options,
    doubted: str | None = None,
) -> tuple[Answers, Adapter | None]:
    """The answers for `count` images, of which each batch holds some, and the adapter, if they are its.

    `doubted` names the images if nobody knows their mix of classes. They then keep the model's own labels where the
    adapter would force a mix on them.
    """
    torch.manual_seed(scorer.settings.seed)  # for an adapter that draws at random
    adapter = new_adapter(method, adapt, options)
    is_in_doubt = doubted is not None and adapter.uses_batch_statistics and bool(batch_norms(method))
    plain, adapted = np.zeros((2, count, method.network.head.out_features), np.float32)
    asked = np.zeros(count, bool)
    for places, pixels in batches:
        images, asked[places] = scorer.preprocess(pixels), True
        if is_in_doubt or len(images) == 1:
            plain[places] = adapted[places] = scorer.answer(method.eval(), images).cpu().numpy()
        if len(images) > 1:  # one image has no statistics
            adapted[places] = scorer.answer(adapter, images, "Lower adapt.batch_size").cpu().numpy()
    if not np.isfinite(adapted).all():
        raise UserError(f"adapt={adapt.name} diverged with {dict(options)}. Give it a lower rate, or leave it out.")
    if is_in_doubt and asked.any() and _forces_a_mix(plain[asked], adapted[asked]):
        log.warning(
            "%s keep the model's own labels, since adapt=%s would force the training images' mix of classes on them. "
            "If you know that they have about that mix, set usual_mix=true.",
            *(doubted, adapt.name),
        )
        return plain, None
    return adapted, adapter if asked.sum() > 1 else None


def adapted_answers(
    scorer: Scorer, method: Method, images: ImageSet, adapt: AdaptSettings, options: Options, doubts: bool = False
) -> tuple[Answers, Mask]:
    """It adapts to each domain apart, and within a corruption to each severity. Also, which answers are adapted."""
    answers = np.empty((len(images), method.network.head.out_features), np.float32)
    is_adapted = np.empty(len(images), bool)
    sites = np.stack([images.domains, images.column("parts")], axis=1)
    for site in np.unique(sites, axis=0):
        own = np.flatnonzero((sites == site).all(1))
        order = shuffled_batches(len(own), adapt.batch_size, scorer.settings.seed)
        batches = zip(order, map(images.take(own).gather, order), strict=True)
        doubted = f"Images of {images.members[site[0]].name}" if doubts else None
        answers[own], adapter = adapted_to_one_site(scorer, method, batches, len(own), adapt, options, doubted)
        is_adapted[own] = adapter is not None
    return answers, is_adapted


def choose_options(scorer: Scorer, method: Method, val: ImageSet, adapt: AdaptSettings) -> tuple[Options, Metrics]:
    """Those that do best when it adapts to each source's validation images, and their scores there."""
    tried = [(options, adapted_answers(scorer, method, val, adapt, options)[0]) for options in adapt.candidates]
    options, answers = max(tried, key=lambda each: scorer.merit(each[1], val))  # or else the first
    metrics = scorer.validation(answers, val)
    del metrics["loss"]
    return options, metrics


def _forces_a_mix(plain: Answers, adapted: Answers) -> bool:
    """Whether adapting changed the mix of the labels, although the images do not show that new mix.

    A batch's own statistics make every batch look like the training images. That mends a model which a new site has
    pushed towards one class. It also spreads a folder that truly holds one class over all, and the two look alike.
    """
    before, after = (np.bincount(each.argmax(1), minlength=each.shape[1]) for each in (plain, adapted))
    if np.abs(after - before).sum() / 2 <= _HARMLESS_SHARE * len(plain):
        return False
    if after.min() < _SMALLEST_CLUSTER:
        return True
    second, first = np.partition(adapted, -2, axis=1)[:, -2:].T
    leads, labels = first - second, adapted.argmax(1)
    clusters = (leads[labels == label] for label in range(len(after)))
    return not all(cluster.mean() > _CLEAR_LEAD * cluster.std() for cluster in clusters)
