"""The sample table that every reader produces."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_value
from dgbench.data.annotations import Annotations, Numbers
from dgbench.data.images import Images, Indices
from dgbench.data.names import as_typed, class_key, class_numbers, match_names, siblings
from dgbench.data.splits import (
    fold_numbers,
    hold_out_validation,
    matched_subset,
    proportional_subset,
    stratified_subset,
)

_OPTIONAL_COLUMNS = ("parts", "groups", "cameras", "roles", "patients")


class MissingDataset(UserError):
    """Nothing of the dataset was found."""


class IncompleteDataset(UserError):
    """A whole domain of it is absent."""


@dataclass(frozen=True)
class Request:
    """What a reader is asked for."""

    name: str
    #: Where the user says the dataset lies; if None, look under `data_root`.
    path: Path | None
    data_root: Path
    cache_dir: Path
    #: The domains to read, in the user's spelling; if None, all.
    domains: tuple[str, ...] | None = None
    #: False if the images are only to be scored, so that what concerns training is not checked.
    trains: bool = True
    #: Whether a score depends on which images belong together, so that a column that may tell must be settled.
    needs_groups: bool = True
    #: False if a table that has nothing but paths, labels, splits and groups may be one domain.
    needs_domains: bool = True
    #: If given, the labels are no classes, and the domains get this column's `Cells` as their annotations.
    label_column: str | None = None

    def wanted(self, available: Collection[str]) -> list[str]:
        """The domains to read, in the spelling and order of `available`."""
        return match_names(self.domains or available, available, "dataset.domains")


@dataclass(frozen=True)
class Domain:
    name: str
    images: Images
    #: Only the classes that this domain has, which `labels` index. Runs match classes by name.
    classes: tuple[str, ...]
    labels: Indices
    train: Indices
    val: Indices
    #: What is scored when the domain is held out. It may overlap the other two.
    test: Indices
    #: False if dgbench chose the validation images.
    official_split: bool
    #: Per image, a subdivision that is also scored by itself, such as a corruption's severity.
    parts: Indices | None = None
    #: Scored when held out with others, but left out of their pooled score.
    extra: bool = False
    #: Per image, where groups may span domains: a number that stands for its group, or 0 for none.
    groups: Indices | None = None
    #: What those numbers were made from.
    group_names: frozenset[str] = frozenset()
    #: Per image, in re-identification, whose classes are people: its camera, and its bits of `QUERY` and `GALLERY`.
    cameras: Indices | None = None
    roles: Indices | None = None
    #: Per image, from 1, in a benchmark that names them. They widen an interval, and are no part of a run's id.
    patients: Indices | None = None
    #: Labels that are more than a class. All images are then of one class, which only the splits go by.
    annotations: Annotations | None = None

    def limited(self, limit: int) -> "Domain":
        """The same domain with at most `limit` images in each split."""
        if self.cameras is None or self.roles is None:
            train, val, test = (stratified_subset(split, self.labels, limit) for split in self.splits)
        else:
            train, val, test = (
                matched_subset(each, self.labels, self.cameras, self.roles, limit) for each in self.splits
            )
        return replace(self, train=train, val=val, test=test).without_unused()

    def subset(self, share: float) -> "Domain":
        """That share of each class in each split. An image that is in two splits stays in both, or in neither."""
        only_scored = np.setdiff1d(self.test, np.concatenate([self.train, self.val]))
        kept = np.concatenate(
            [proportional_subset(each, self.labels, share) for each in (self.train, self.val, only_scored)]
        )
        return self.among(kept)

    def in_folds(self, count: int) -> list["Domain"]:
        """Fewer, if it has fewer groups."""
        folds = fold_numbers(self.labels, self.groups, count)
        return [
            replace(self.among(np.flatnonzero(folds == fold)), name=f"fold {fold + 1}") for fold in np.unique(folds)
        ]

    def among(self, kept: Indices) -> "Domain":
        train, val, test = (np.intersect1d(split, kept) for split in self.splits)
        return replace(self, train=train, val=val, test=test).without_unused()

    def without_unused(self) -> "Domain":
        kept = np.unique(np.concatenate(self.splits))
        if len(kept) == len(self.labels):
            return self
        train, val, test = (np.searchsorted(kept, split) for split in self.splits)
        columns: dict[str, Any] = {name: column[kept] for name, column in self._optional_columns().items()}
        images, labels = self.images.take(kept), self.labels[kept]
        columns["annotations"] = self.annotations and self.annotations.take(kept)
        return replace(self, images=images, labels=labels, train=train, val=val, test=test, **columns)

    @property
    def splits(self) -> tuple[Indices, Indices, Indices]:
        return self.train, self.val, self.test

    @property
    def numbers(self) -> Numbers:
        """The annotations, in a task whose labels are numbers."""
        assert isinstance(self.annotations, Numbers)
        return self.annotations

    def labels_among(self, classes: Sequence[str]) -> Indices:
        """Each image's place in another list of classes, or -1."""
        return np.array(class_numbers(self.classes, classes))[self.labels]

    def split_hash(self) -> str:
        """Of the labels, and of which images train, validate and test."""
        optional = [column for name, column in self._optional_columns().items() if name != "patients"]
        columns = [self.labels, *self.splits, *optional]
        hashes = [hashlib.sha256(column.astype("<i8").tobytes()).hexdigest() for column in columns]
        hashes += [self.annotations.content_hash()] if self.annotations else []
        exact = siblings(self.classes)
        return hash_value([["".join(class_key(name, exact)) for name in self.classes], hashes])

    def _optional_columns(self) -> dict[str, Indices]:
        return {name: getattr(self, name) for name in _OPTIONAL_COLUMNS if getattr(self, name) is not None}


@dataclass(frozen=True)
class SampleTable:
    domains: tuple[Domain, ...]
    #: What a reader of its scores must know, such as that the data is generated. Tables print them.
    notes: tuple[str, ...] = ()
    #: If the dataset has one protocol: the domains that train. `target=all` then holds out the rest together.
    sources: tuple[str, ...] = ()


def make_domain(
    name: str,
    images: Images,
    class_names: Sequence[str],
    train: Indices | None = None,
    val: Indices | None = None,
    test: Indices | None = None,
) -> Domain:
    """A domain from one class name per image, and the splits that its source defines.

    Without `train`, all images that are in no other split train. Without `val`, a tenth of the training
    images validates. Without `test`, the whole domain is scored when it is held out.
    """
    exact = siblings(class_names)
    keys = {spelling: class_key(spelling, exact) for spelling in sorted(set(class_names), reverse=True)}
    spellings = {key: spelling for spelling, key in keys.items()}
    label_of = {key: label for label, key in enumerate(sorted(spellings))}
    labels = np.array([label_of[keys[spelling]] for spelling in class_names], dtype=np.int64)
    everything = np.arange(len(labels))
    if train is None:
        others = [split for split in (val, test) if split is not None]
        train = np.setdiff1d(everything, np.concatenate(others)) if others else everything
    official_split = val is not None
    if val is None:
        train, val = hold_out_validation(train, labels)
    classes = tuple(spellings[key] for key in label_of)
    test = everything if test is None else test
    return Domain(name, images, classes, labels, train, val, test, official_split).without_unused()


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


def class_union(domains: Sequence[Domain]) -> list[str]:
    """Every class of `domains` in sorted order, spelt as in the first domain that has it."""
    exact = {key for domain in domains for key in siblings(domain.classes)}
    spellings = {class_key(name, exact): name for domain in reversed(domains) for name in domain.classes}
    return [as_typed(spellings[key]) for key in sorted(spellings)]
