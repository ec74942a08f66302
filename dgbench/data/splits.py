"""Which images train, validate and test. A rule sees one domain alone, and no seed."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dgbench.data.images import Indices, Mask

VALIDATION_SHARE = 0.1
#: `validate_balanced` tries every set of groups, up to this many groups.
_MAX_SEARCHED = 16
#: An image's roles, as bits. Those of the training folder have both, so that each validates against all others.
QUERY = 1
GALLERY = 2
_IMAGES_PER_PERSON_IN_A_SUBSET = 4
_FEW = 3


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


def proportional_subset(indices: Indices, labels: Indices, share: float) -> Indices:
    """A rare class keeps a few images in any case."""
    kept = [each[: max(_FEW, round(share * len(each)))] for each in _shuffled_classes(indices, labels)]
    return np.sort(np.concatenate(kept)) if kept else indices


def fold_numbers(labels: Indices, groups: Indices | None, count: int) -> Indices:
    """Each image's. Class by class, a whole group goes to the fold that has the fewest images so far."""
    alone = -1 - np.arange(len(labels))
    _, first, members, sizes = np.unique(
        alone if groups is None else np.where(groups == 0, alone, groups),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    folds, filled = np.zeros(len(sizes), np.int64), np.zeros(count, np.int64)
    for group in np.concatenate(_shuffled_classes(np.arange(len(sizes)), labels[first])):
        folds[group] = filled.argmin()
        filled[folds[group]] += sizes[group]
    return folds[members]


def _shuffled_classes(indices: Indices, labels: Indices, seed: int = 0) -> list[Indices]:
    # RandomState, since numpy promises that its stream never changes.
    random = np.random.RandomState(seed)
    own = labels[indices]
    return [random.permutation(indices[own == label]) for label in np.unique(own)]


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


def group_number(name: str) -> int:
    """The same in every domain and on every machine."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])


def _draw(name: str) -> float:
    """Evenly spread over [0, 1)."""
    return group_number(name) / 2**48


def _mismatch(ratio: NDArray[np.float64]) -> NDArray[np.float64]:
    """Zero at 1, and equal for half and double. A logarithm would round differently between machines."""
    return ratio + 1 / ratio - 2


def has_match(identities: Indices, cameras: Indices, roles: Indices) -> Mask:
    """The queries whose person the gallery shows through another camera."""
    if not len(identities):
        return np.zeros(0, bool)
    person, camera = (np.unique(column, return_inverse=True)[1] for column in (identities, cameras))
    sightings = np.zeros((person.max() + 1, camera.max() + 1), np.int64)
    np.add.at(sightings, (person, camera), roles & GALLERY > 0)
    return (roles & QUERY > 0) & (sightings.sum(1)[person] > sightings[person, camera])


def hold_out_people(indices: Indices, identities: Indices, cameras: Indices, roles: Indices) -> tuple[Indices, Indices]:
    """Split `indices` into train, and a fixed tenth of the people whom several cameras saw; at least two."""
    own = identities[indices]
    candidates = np.unique(own[has_match(own, cameras[indices], roles[indices])])
    # RandomState, since numpy promises that its stream never changes.
    held = np.random.RandomState(0).permutation(candidates)[: max(2, round(len(candidates) * VALIDATION_SHARE))]
    validates = np.isin(own, held)
    return indices[~validates], indices[validates]


def matched_subset(indices: Indices, identities: Indices, cameras: Indices, roles: Indices, limit: int) -> Indices:
    """At most `limit` of `indices`: for one person after another, a query and a few of its matches."""
    if len(indices) <= limit:
        return indices
    queries = indices[has_match(identities[indices], cameras[indices], roles[indices])]
    gallery = indices[roles[indices] & GALLERY > 0]
    chosen = []
    for query in queries[np.unique(identities[queries], return_index=True)[1]][:limit]:
        matches = gallery[(identities[gallery] == identities[query]) & (cameras[gallery] != cameras[query])]
        chosen += [query, *matches[: _IMAGES_PER_PERSON_IN_A_SUBSET - 1]]
    return np.sort(chosen[:limit]) if chosen else indices[:limit]
