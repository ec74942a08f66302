"""Counts the images that would let a model be scored on what it has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgbench.data.images.image_set import ImageSet
from dgbench.data.images.sources import Indices, Mask
from dgbench.data.loaded import LoadedDataset


@dataclass(frozen=True)
class Overlap:
    count: int
    #: Of how many images.
    total: int
    #: One of them and its counterpart, by name. Empty if there is none.
    example: str = ""


def copies(data: LoadedDataset, scored: ImageSet, seen: Sequence[ImageSet]) -> Overlap:
    """The images of `scored` whose pixels, as the network gets them, are also in `seen`."""
    return _overlap(scored, _digests(data, scored), seen, [_digests(data, each) for each in seen])


def shared_groups(scored: ImageSet, seen: Sequence[ImageSet]) -> Overlap:
    """The images of `scored` whose group, such as a patient, also has images in `seen`."""
    return _overlap(scored, scored.column("groups"), seen, [each.column("groups") for each in seen])


def _digests(data: LoadedDataset, images: ImageSet) -> Indices:
    return images.per_image([data.digests(domain.name) for domain in images.members])


def _overlap(scored: ImageSet, keys: Indices, seen: Sequence[ImageSet], seen_keys: Sequence[Indices]) -> Overlap:
    """A key of 0 stands for a blank image, or for no group, and matches nothing."""
    shared = np.isin(keys, np.concatenate(seen_keys)) & (keys != 0)
    if not shared.any():
        return Overlap(0, len(scored))
    key = keys[shared][0]
    counterpart = next(_name(each, own == key) for each, own in zip(seen, seen_keys, strict=True) if key in own)
    return Overlap(int(shared.sum()), len(scored), f"{_name(scored, shared)} and {counterpart}")


def _name(images: ImageSet, among: Mask) -> str:
    """The first of those, without the folders that are this machine's."""
    first = images.take(np.flatnonzero(among)[:1])
    domain, (name,) = first.members[first.domains[0]].name, first.names()
    name = "/".join(name.split("/")[-3:])
    return name if domain in name.split("/") else f"{name} in {domain}"
