"""Finds copies of images: those that would let a run be scored on what it has seen, and all that a dataset holds."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from dgbench.common.console import counting
from dgbench.common.errors import UserError
from dgbench.data.cache import Decoded, cores, load_arrays, save_arrays
from dgbench.data.decoder import Reading, UnreadableImage, reading_of
from dgbench.data.findings import Findings
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.images import Images, Indices, Mask
from dgbench.data.loaded import LoadedDataset
from dgbench.data.table import Domain, class_union, without_straddling

#: In a run's folder.
SEEN_FILE = "seen.npz"


@dataclass(frozen=True)
class Seen:
    """What a run learnt or selected on. A copy is an image whose pixels, as the network gets them, are the same."""

    digests: Indices
    groups: Indices

    @classmethod
    def of(cls, data: LoadedDataset, *images: ImageSet) -> Self:
        digests = np.concatenate([_digests(data, each) for each in images])
        groups = np.concatenate([each.column("groups") for each in images])
        # 0 stands for a blank image, or for no group, and matches nothing.
        return cls(np.unique(digests[digests != 0]), np.unique(groups[groups != 0]))

    def includes(self, data: LoadedDataset, images: ImageSet) -> Mask:
        """The images that are copies of these, or share a group with them."""
        return np.isin(_digests(data, images), self.digests) | np.isin(images.column("groups"), self.groups)

    def save(self, file: Path) -> None:
        save_arrays(file, digests=self.digests, groups=self.groups)

    @classmethod
    def load(cls, file: Path) -> Self | None:
        """None for an older run, which stored none."""
        if arrays := load_arrays(file, "digests", "groups"):
            return cls(*arrays)
        if file.is_file():
            raise UserError(f"{file} is damaged. Restore it from a copy, or train the run again with rerun=true.")
        return None


@dataclass(frozen=True)
class Overlap:
    """Some of the images that are scored, in the order in which `pooled` gives those."""

    among: Mask
    #: One of them and its counterpart, by name. Empty if there is none.
    example: str = ""

    @property
    def count(self) -> int:
        return int(self.among.sum())


@dataclass(frozen=True)
class Leak:
    copies: Overlap
    shared_groups: Overlap

    @property
    def among(self) -> Mask:
        return self.copies.among | self.shared_groups.among


#: The sources' validation images, the held-out images that are scored, and those by which DomainBed's oracle chooses.
Leaks = dict[Literal["val", "test", "out"], Leak]

#: The runs of a sweep ask the same of one dataset.
_known: WeakKeyDictionary[LoadedDataset, dict[str, Leaks]] = WeakKeyDictionary()


def find_leaks(data: LoadedDataset, sources: Sequence[str], targets: Sequence[str]) -> Leaks:
    """No target bears on those of validation, so none changes the weights or the epoch."""
    known, key = _known.setdefault(data, {}), repr((sources, targets))
    if key not in known:
        own = without_straddling([data.domains[name] for name in sources])
        held_out = [data.domains[name] for name in targets]
        train, val = _listed(data, own, "train"), _listed(data, own, "val")
        leaks: Leaks = {"val": _leak(data, val, [train])}
        if held_out:
            leaks["test"] = _leak(data, _listed(data, held_out, "test"), [train, val])
        if held_out and data.settings.protocol == "domainbed":
            leaks["out"] = _leak(data, _listed(data, held_out, "val"), [train, val])
        known[key] = leaks
    return known[key]


def _listed(data: LoadedDataset, domains: Sequence[Domain], split: Literal["train", "val", "test"]) -> ImageSet:
    """Without pixels, which a finished run need not read."""
    images = [Decoded(np.empty(0, np.uint8), data.findings(domain.name)) for domain in domains]
    return pooled(domains, images, split, class_union(domains))


def _leak(data: LoadedDataset, scored: ImageSet, seen: Sequence[ImageSet]) -> Leak:
    return Leak(
        copies=_overlap(scored, _digests(data, scored), seen, [_digests(data, each) for each in seen]),
        shared_groups=_overlap(scored, scored.column("groups"), seen, [each.column("groups") for each in seen]),
    )


def _digests(data: LoadedDataset, images: ImageSet) -> Indices:
    return images.per_image([data.digests(domain.name) for domain in images.members])


def _overlap(scored: ImageSet, keys: Indices, seen: Sequence[ImageSet], seen_keys: Sequence[Indices]) -> Overlap:
    shared = np.isin(keys, np.concatenate(seen_keys)) & (keys != 0)
    if not shared.any():
        return Overlap(shared)
    key = keys[shared][0]
    counterpart = next(_name(each, own == key) for each, own in zip(seen, seen_keys, strict=True) if key in own)
    return Overlap(shared, f"{_name(scored, shared)} and {counterpart}")


def _name(images: ImageSet, among: Mask) -> str:
    """The first of those, without the folders that are this machine's."""
    first = images.take(np.flatnonzero(among)[:1])
    domain, (name,) = first.members[first.domains[0]].name, first.names()
    name = "/".join(name.split("/")[-3:])
    return name if domain in name.split("/") else f"{name} in {domain}"


_DIGEST_BYTES = 16
_IMAGES_PER_TASK = 128
#: Each thread holds one image at its full size.
_MAX_THREADS = 8


@dataclass(frozen=True)
class Inspected:
    domain: Domain
    #: Of each image's decoded pixels, so that a copy in another lossless format counts as the same.
    digests: NDArray[np.bytes_]
    findings: Findings

    @property
    def unreadable(self) -> dict[int, str]:
        return self.findings.unreadable


#: Identical images, each as its domain and its index there.
Copies = list[tuple[Domain, int]]


def inspect(domain: Domain) -> Inspected:
    count = len(domain.images)
    digests = np.zeros(count, f"S{_DIGEST_BYTES}")
    findings = Findings()
    tasks = [range(start, min(start + _IMAGES_PER_TASK, count)) for start in range(0, count, _IMAGES_PER_TASK)]
    work = partial(_original_digests, domain.images)
    pool = ThreadPoolExecutor(min(_MAX_THREADS, cores()))
    try:
        with counting(f"Checking {domain.name}", count) as advance:
            for task, (found, outcomes) in zip(
                tasks, pool.map(partial(_original_digests, domain.images), tasks), strict=True
            ):
                digests[task.start : task.stop] = found
                for outcome in outcomes:
                    findings.add(outcome)
                advance(len(task))
    finally:
        pool.shutdown(cancel_futures=True)  # else Ctrl-C would wait for the whole domain
    return Inspected(domain, digests, findings)


def copies_across_splits(inspected: Inspected) -> Iterator[Copies]:
    """Images that both train and validate. `test` is left out: a held-out domain does not train."""
    domain = inspected.domain
    train, val = (np.setdiff1d(split, list(inspected.unreadable)) for split in (domain.train, domain.val))
    indices = np.concatenate([train, val])
    sides = np.repeat([0, 1], [len(train), len(val)])
    for group in _straddling(inspected.digests[indices], sides):
        yield [(domain, index) for index in indices[group].tolist()]


def copies_across_domains(inspected: Sequence[Inspected]) -> Iterator[Copies]:
    readable = [np.setdiff1d(np.arange(len(each.digests)), list(each.unreadable)) for each in inspected]
    digests = np.concatenate([each.digests[kept] for each, kept in zip(inspected, readable, strict=True)])
    places = np.repeat(np.arange(len(inspected)), [len(kept) for kept in readable])
    indices = np.concatenate(readable)
    for group in _straddling(digests, places):
        yield [(inspected[places[member]].domain, int(indices[member])) for member in group]


def _straddling(digests: NDArray[np.bytes_], sides: NDArray[np.int64]) -> Iterator[NDArray[np.intp]]:
    """The groups of equal digests that lie on more than one side. `sides` must be sorted."""
    if not len(digests):
        return
    order = np.argsort(digests, kind="stable")
    ordered = digests[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    stops = np.r_[starts[1:], len(order)]
    mixed = np.flatnonzero(sides[order[starts]] != sides[order[stops - 1]])
    for group in mixed[np.argsort(order[starts[mixed]])]:
        yield order[starts[group] : stops[group]]


def _original_digests(images: Images, indices: range) -> tuple[list[bytes], list[Reading | str]]:
    digests = []
    outcomes: list[Reading | str] = []
    for index in indices:
        try:
            image = images.open(index)
        except UnreadableImage as error:
            outcomes.append(str(error))
            digests.append(b"")
        else:
            digest = hashlib.sha256(str(image.size).encode())
            digest.update(image.tobytes())
            digests.append(digest.digest()[:_DIGEST_BYTES])
            outcomes.append(reading_of(image))
    return digests, outcomes
