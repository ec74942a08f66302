"""A dataset's sizes beside the published ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from dgbench.common.settings import About
from dgbench.data.images.image_set import class_union
from dgbench.data.table import Domain

SPLITS = ("train", "val", "test", "all")


@dataclass(frozen=True)
class Difference:
    what: str
    found: int
    official: int

    def __str__(self) -> str:
        return f"{self.what}: {self.found:,}, officially {self.official:,}"


def split_sizes(domain: Domain) -> dict[str, int]:
    return dict(zip(SPLITS, map(len, (*domain.splits, domain.labels)), strict=True))


def official_sizes(domain: Domain, about: About) -> dict[str, int]:
    """The published sizes that apply: a split that dgbench chose has none for `train` and `val`."""
    sizes = about.counts.get(domain.name, {})
    return {split: size for split, size in sizes.items() if domain.official_split or split in ("test", "all")}


def differences(domains: Sequence[Domain], about: About) -> list[Difference]:
    compared = []
    if about.classes is not None:
        compared.append(Difference("classes", len(class_union(domains)), about.classes))
    for domain in domains:
        found, official = split_sizes(domain), official_sizes(domain, about)
        for split in reversed(SPLITS):
            if split in official:
                where = domain.name if split == "all" else f"{domain.name} ({split})"
                compared.append(Difference(f"images in {where}", found[split], official[split]))
    return [each for each in compared if each.found != each.official]
