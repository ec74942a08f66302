"""Validation sets of whole groups, such as patients. No rule sees a held-out domain."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dgbench.data.images.sources import Indices, Mask
from dgbench.data.splits.stratified import VALIDATION_SHARE
from dgbench.data.table import Domain

#: `validate_balanced` tries every set of groups, up to this many groups.
_MAX_SEARCHED = 16


def validate_by_name(groups: Sequence[str], labels: Indices) -> Mask:
    """Which images validate, for groups that other domains may have too.

    A hash of its name decides a group, so domains agree without seeing each other. Only a class that would
    be left with no validation images, or none to train on, overrules it.
    """
    names = sorted(set(groups), key=_draw)
    place_of = {name: place for place, name in enumerate(names)}
    members = np.array([place_of[name] for name in groups], dtype=np.int64)
    classes: list[set[int]] = [set() for _ in names]
    for place, label in zip(members.tolist(), labels.tolist(), strict=True):
        classes[place].add(label)

    training_groups = np.bincount([label for own in classes for label in own])
    validated: set[int] = set()
    held = np.zeros(len(names), dtype=bool)
    for place, (name, own) in enumerate(zip(names, classes, strict=True)):
        wanted = _draw(name) < VALIDATION_SHARE or not own <= validated
        if wanted and all(training_groups[label] > 1 for label in own):
            held[place] = True
            validated |= own
            training_groups[list(own)] -= 1
    return held[members]


def validate_balanced(groups: Indices, labels: Indices) -> Mask:
    """Which images validate, for a few uneven groups that no other domain has.

    It is the set of groups that comes closest to a tenth of every class, so both parts keep the domain's balance.
    """
    names, members = np.unique(groups, return_inverse=True)
    if len(names) > _MAX_SEARCHED:  # enough for chance to even them out
        return validate_by_name([str(group) for group in groups], labels)
    classes, columns = np.unique(labels, return_inverse=True)
    counts = np.zeros((len(names), len(classes)), dtype=np.int64)
    np.add.at(counts, (members, columns), 1)

    subsets = (np.arange(2 ** len(names))[:, None] >> np.arange(len(names))) & 1
    held, total = subsets @ counts, counts.sum(axis=0)
    # Half an image keeps the ratios finite for a set that lacks a class.
    shares = np.maximum(held, 0.5) / total
    size = _mismatch(held.sum(axis=1).clip(min=1) / total.sum() / VALIDATION_SHARE)
    balance = _mismatch(shares.max(axis=1) / shares.min(axis=1))
    untrained, unvalidated = (held == total).sum(axis=1), (held == 0).sum(axis=1)
    # Size counts double, since every image that validates is lost to training.
    best = np.lexsort((2 * size + balance, unvalidated, untrained))[0]
    return subsets[best].astype(bool)[members]


def without_straddling(sources: Sequence[Domain]) -> list[Domain]:
    """The same sources, where a group that validates in any of them trains in none."""
    validating = [domain.groups[domain.val] for domain in sources if domain.groups is not None]
    result = []
    for domain in sources:
        if domain.groups is not None:
            own = domain.groups[domain.train]
            moved = np.isin(own, np.concatenate(validating)) & (own != 0)
            domain = replace(domain, train=domain.train[~moved], val=np.union1d(domain.val, domain.train[moved]))
        result.append(domain)
    return result


def group_number(name: str) -> int:
    """The same in every domain and on every machine."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])


def _draw(name: str) -> float:
    """Evenly spread over [0, 1)."""
    return group_number(name) / 2**48


def _mismatch(ratio: NDArray[np.float64]) -> NDArray[np.float64]:
    """Zero at 1, and equal for half and double. A logarithm would round differently between machines."""
    return ratio + 1 / ratio - 2
