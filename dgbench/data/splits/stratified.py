"""Splits and subsets that depend on one domain's labels alone: not on the seed, nor on other domains."""

import numpy as np

from dgbench.data.images.sources import Indices

VALIDATION_SHARE = 0.1


def hold_out_validation(indices: Indices, labels: Indices) -> tuple[Indices, Indices]:
    """Split `indices` into train and a tenth of each class. A class's only image stays in train."""
    held = [
        members[: max(1, round(len(members) * VALIDATION_SHARE))]
        for members in _shuffled_classes(indices, labels)
        if len(members) > 1
    ]
    val = np.sort(np.concatenate(held)) if held else indices[:0]
    return np.setdiff1d(indices, val), val


def stratified_subset(indices: Indices, labels: Indices, limit: int, seed: int = 0) -> Indices:
    """At most `limit` of `indices`, taken from each class in turn."""
    if len(indices) <= limit:
        return indices
    classes = _shuffled_classes(indices, labels, seed)
    turn = np.concatenate([np.arange(len(members)) for members in classes])
    return np.sort(np.concatenate(classes)[np.argsort(turn, kind="stable")[:limit]])


def _shuffled_classes(indices: Indices, labels: Indices, seed: int = 0) -> list[Indices]:
    # RandomState, since numpy promises that its stream never changes.
    random = np.random.RandomState(seed)
    own = labels[indices]
    return [random.permutation(indices[own == label]) for label in np.unique(own)]
