"""One split of several domains, pooled, with labels in a run's own numbering."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from dgbench.data.cache import Decoded
from dgbench.data.images import Indices, Mask, Pixels
from dgbench.data.table import Domain


@dataclass(frozen=True)
class ImageSet:
    members: Sequence[Domain]
    #: For each member. Under a probe, its features stand here.
    pixels: Sequence[Pixels]
    #: Per image: its domain's place in `members`, its row in that domain, and its class.
    domains: Indices
    rows: Indices
    labels: Indices
    #: For each member, its images' width over height before resizing. Only where augmentation needs them.
    aspects: Sequence[np.ndarray] = field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self.labels)

    def gather(self, indices: Indices) -> Pixels:
        batch = np.empty((len(indices), *self.pixels[0].shape[1:]), self.pixels[0].dtype)
        for place, (domain, row) in enumerate(zip(self.domains[indices], self.rows[indices], strict=True)):
            batch[place] = self.pixels[domain][row]
        return batch

    def annotations(self) -> np.ndarray:
        """A row of numbers or a mask for each image, under a task whose labels are those."""
        own = [domain.annotations for domain in self.members if domain.annotations]
        return np.array([own[domain][row] for domain, row in zip(self.domains, self.rows, strict=True)])

    def aspects_at(self, indices: Indices) -> np.ndarray | None:
        pairs = zip(self.domains[indices], self.rows[indices], strict=True)
        return np.array([self.aspects[domain][row] for domain, row in pairs]) if self.aspects else None

    def take(self, chosen: Indices | Mask) -> "ImageSet":
        return replace(self, domains=self.domains[chosen], rows=self.rows[chosen], labels=self.labels[chosen])

    def at_most(self, count: int) -> "ImageSet":
        """A fixed random subset, in the same order."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def column(self, name: Literal["parts", "groups", "cameras", "roles", "patients"]) -> Indices:
        """Per image; 0 where its domain has no such column."""
        return self.per_image([getattr(domain, name) for domain in self.members])

    def per_image(self, columns: Sequence[Indices | None]) -> Indices:
        """From a column for each of the members."""
        values = np.zeros(len(self), np.int64)
        for place, column in enumerate(columns):
            if column is not None:
                own = self.domains == place
                values[own] = column[self.rows[own]]
        return values

    def counted(self) -> Mask:
        """The images of the pooled score: all but those of extra domains, unless there are no others."""
        extra = np.array([domain.extra for domain in self.members])
        return np.ones(len(self), bool) if extra.all() else ~extra[self.domains]

    def parts(self) -> Iterator[tuple[str, Indices]]:
        """The images of each domain, and of each of its subdivisions, such as `fog/3`."""
        for place, domain in enumerate(self.members):
            own = np.flatnonzero(self.domains == place)
            yield domain.name, own
            if domain.parts is not None:
                parts = domain.parts[self.rows[own]]
                yield from ((f"{domain.name}/{part}", own[parts == part]) for part in np.unique(parts))

    def pooled_parts(self) -> Iterator[tuple[int, Indices]]:
        """Of several domains, each subdivision's images among those that are counted."""
        if len(self.members) > 1 and all(domain.parts is not None for domain in self.members):
            parts, counted = self.column("parts"), self.counted()
            yield from ((int(part), np.flatnonzero(counted & (parts == part))) for part in np.unique(parts[counted]))

    def names(self) -> list[str]:
        pairs = zip(self.domains.tolist(), self.rows.tolist(), strict=True)
        return [self.members[domain].images.name(row) for domain, row in pairs]


def pooled(
    domains: Sequence[Domain],
    images: Sequence[Decoded],
    split: Literal["train", "val", "test"],
    classes: Sequence[str],
) -> ImageSet:
    """The readable images of `split`. `classes` must include those of all these images."""
    rows = [
        np.setdiff1d(getattr(domain, split), np.fromiter(each.unreadable, np.int64))
        for domain, each in zip(domains, images, strict=True)
    ]
    labels = [
        (domain.labels if domain.annotations else domain.labels_among(classes))[kept]
        for domain, kept in zip(domains, rows, strict=True)
    ]
    return ImageSet(
        members=[
            replace(each, annotations=each.annotations.among(classes)) if each.annotations else each for each in domains
        ],
        pixels=[np.asarray(each.pixels) for each in images],
        domains=np.repeat(np.arange(len(domains)), [len(kept) for kept in rows]),
        rows=np.concatenate(rows),
        labels=np.concatenate(labels),
    )
