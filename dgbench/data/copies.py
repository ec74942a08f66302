"""Finds copies of images: those that would let a run be scored on what it has seen, and all that a dataset holds."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from PIL import Image

from dgbench.common.console import counting
from dgbench.common.errors import UserError
from dgbench.data.cache import Decoded, cached_array, load_arrays, measured, save_arrays
from dgbench.data.findings import Findings
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.images import Indices, Mask
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import as_known
from dgbench.data.splits import group_number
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
        own = np.concatenate([_digests(data, each) for each in images])
        groups = np.concatenate([each.column("groups") for each in images])
        # 0 stands for a blank image, or for no group, and matches nothing.
        return cls(np.unique(own[own != 0]), np.unique(groups[groups != 0]))

    def includes(self, data: LoadedDataset, images: ImageSet) -> Mask:
        """The images that are copies of these, or share a group with them."""
        numbers, choice = set(self.groups.tolist()), data.settings.options.get("lookalikes")

        def is_known(group: str) -> bool:
            return group_number(group) in numbers

        names = sorted({name for domain in images.members for name in domain.group_names}) if numbers else []
        shared = [group_number(name) for name in names if is_known(as_known("group", name, is_known, choice))]
        return np.isin(_digests(data, images), self.digests) | np.isin(images.column("groups"), [*numbers, *shared])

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


def find_leaks(data: LoadedDataset, sources: Sequence[str], targets: Sequence[str]) -> Leaks:
    """No target bears on those of validation, so none changes the weights or the epoch."""

    def find() -> Leaks:
        own = without_straddling([data.domains[name] for name in sources])
        held_out = [data.domains[name] for name in targets]
        train, val = _listed(data, own, "train"), _listed(data, own, "val")
        leaks: Leaks = {"val": _leak(data, val, [train])}
        if held_out:
            leaks["test"] = _leak(data, _listed(data, held_out, "test"), [train, val])
        if held_out and data.settings.protocol == "domainbed":
            leaks["out"] = _leak(data, _listed(data, held_out, "val"), [train, val])
        return leaks

    return data.once(f"leaks {sources} {targets} {data.settings.value_range}", find)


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
    return images.per_image([digests(data, domain.name) for domain in images.members])


def digests(data: LoadedDataset, name: str) -> Indices:
    """A number for each of the domain's images, which is equal for copies.

    It is 0 for an image of one colour. Those are alike by chance, as the empty patches of two slides are.
    """

    def compute() -> Indices:
        pixels = data.decoded(name).pixels
        found = np.zeros(len(pixels), np.int64)
        with counting(f"Looking for copies in {name}", len(pixels)) as advance:
            for index, image in enumerate(map(np.ndarray.tobytes, pixels)):
                if image != image[:3] * (len(image) // 3):
                    found[index] = _digest(image)
                advance(1)
        return found

    file = data.cache_dir / "digests" / f"{data.decoded_hash(name)}.npz"
    return data.once(str(file), lambda: cached_array(file, compute))


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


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


@dataclass(frozen=True)
class Inspected:
    """A domain whose every image was opened, for `dgbench data check`."""

    domain: Domain
    #: Of the pixels at their own size, so that a copy in another lossless format counts as the same.
    digests: Indices
    findings: Findings

    def readable(self, indices: Indices) -> Indices:
        return np.setdiff1d(indices, list(self.findings.unreadable))


#: Identical images, each as its domain and its index there.
Copies = list[tuple[Domain, int]]


def inspect(domain: Domain) -> Inspected:
    def digest(image: Image.Image) -> int:
        return _digest(str(image.size).encode() + image.tobytes())

    return Inspected(domain, *measured(domain.images, digest, 0, f"Checking {domain.name}"))


def copies_across(sides: Sequence[tuple[Inspected, Indices]]) -> list[Copies]:
    """The images that are on several sides. A side is some images of one domain."""
    sides = [(each, each.readable(indices)) for each, indices in sides]
    each_sides_own = [np.unique(each.digests[indices]) for each, indices in sides]
    values, counts = np.unique(np.concatenate(each_sides_own), return_counts=True)
    copies = defaultdict(list)
    for each, indices in sides:
        for index in indices[np.isin(each.digests[indices], values[counts > 1])].tolist():
            copies[each.digests[index]].append((each.domain, index))
    return list(copies.values())
