"""The images that a figure shows: equally many of each class in each domain, and few enough to bound memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.images import Indices, Mask
from dgbench.data.table import class_union
from dgbench.training.plan import Run

IMAGES_PER_CLASS = 64
MAX_IMAGES = 5000
#: Below this a class would form no cluster, so whole classes are left out instead.
_FEWEST_PER_CLASS = 4


@dataclass(frozen=True)
class Sample:
    images: ImageSet
    classes: list[str]
    #: Per domain.
    held_out: Mask
    per_class: int
    classes_left_out: int
    #: How many of the images the run trains on.
    from_training: int

    @property
    def domains(self) -> list[str]:
        return [domain.name for domain in self.images.members]

    @property
    def description(self) -> str:
        left_out = f"; {self.classes_left_out:,} classes left out at random" if self.classes_left_out else ""
        trained = f"; {self.from_training:,} are training images" if self.from_training else ""
        return f"{len(self.images):,} images, at most {self.per_class} per class and domain{trained}{left_out}."


def sample_images(
    run: Run, per_class: int = IMAGES_PER_CLASS, most: int = MAX_IMAGES, names: Sequence[str] | None = None
) -> Sample:
    """Of the run's sources and targets, or of the domains named. The run's seed and method have no say.

    A source gives its validation images first and then training images; any other domain its test images.
    """
    names = names or [name for name in run.data.domains if name in run.sources + run.targets]
    domains, decoded = run.domains(names), run.data.decode(names)
    classes = class_union(domains)
    val, train, test = (pooled(domains, decoded, split, classes) for split in ("val", "train", "test"))
    held_out = np.array([name not in run.sources for name in names])
    random = np.random.default_rng(0)
    parts = [val.take(~held_out[val.domains]), train.take(~held_out[train.domains]), test.take(held_out[test.domains])]
    candidates = _joined([part.take(random.permutation(len(part))) for part in parts])

    per_domain = max(1, most // len(names))
    members = [np.flatnonzero(candidates.domains == place) for place in range(len(names))]
    widest = max(len(np.unique(candidates.labels[own])) for own in members)
    per_class = min(per_class, per_domain, max(per_domain // widest, _FEWEST_PER_CLASS))
    # One order for all domains, so that they keep the same classes where not all fit.
    class_order = random.permutation(len(classes))
    chosen: list[Indices] = []
    for own in members:
        labels = candidates.labels[own]
        kept = class_order[np.isin(class_order, labels)][: per_domain // per_class]
        chosen += [own[labels == label][:per_class] for label in kept]
    places = np.concatenate(chosen)
    images = candidates.take(places)
    trains = np.repeat([False, True, False], [len(part) for part in parts])
    left_out = len(np.unique(candidates.labels)) - len(np.unique(images.labels))
    return Sample(images, classes, held_out, per_class, left_out, int(trains[places].sum()))


def _joined(parts: Sequence[ImageSet]) -> ImageSet:
    columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("domains", "rows", "labels"))
    return ImageSet(parts[0].members, parts[0].pixels, *columns)
