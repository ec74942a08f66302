"""Opens every image once, and keeps 16 bytes of each: enough to find exact duplicates."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dgbench.common.console import counting
from dgbench.data.images.cache import cores
from dgbench.data.images.decode import UnreadableImage
from dgbench.data.images.losses import Findings, Reading, reading_of
from dgbench.data.images.sources import Images
from dgbench.data.table import Domain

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
    pool = ThreadPoolExecutor(min(_MAX_THREADS, cores()))
    try:
        with counting(f"Checking {domain.name}", count) as advance:
            for task, (found, outcomes) in zip(tasks, pool.map(partial(_digests, domain.images), tasks), strict=True):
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


def _digests(images: Images, indices: range) -> tuple[list[bytes], list[Reading | str]]:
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
