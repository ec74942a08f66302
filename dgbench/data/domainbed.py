"""DomainBed's splits, image for image. A domain's `in` split trains or is scored, and `out` validates.

DomainBed knows no groups. Where a dataset has them, whole groups are dealt in place of images.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dgbench.common.errors import UserError
from dgbench.common.hashing import seed_hash
from dgbench.common.settings import DatasetSettings
from dgbench.data.images import ImageFiles, Indices
from dgbench.data.names import name_key
from dgbench.data.splits import group_number
from dgbench.data.table import Domain

_OUT_SHARE = 0.2
#: Class folder, any folders below it, and file name.
Place = tuple[str, str, str]


def with_domainbed_splits(domains: Sequence[Domain], settings: DatasetSettings) -> list[Domain]:
    if any(domain.roles is not None or domain.parts is not None for domain in domains):
        raise UserError(f"DomainBed's splits do not suit {settings.name}. Set dataset.protocol=own, or another recipe.")
    order = (settings.about and settings.about.domainbed_order) or sorted(domain.name for domain in domains)
    excluded = [file.split("/") for file in settings.layout.get("exclude", ())]
    result = []
    for domain in domains:
        if domain.groups is None:
            left_out = [(label, "", name) for own, label, name in excluded if own == domain.name]
            out, inside = _deal_images(domain, seed_hash(settings.trial, order.index(domain.name)), left_out)
        else:
            out, inside = _deal_groups(domain.groups, settings.trial)
        result.append(replace(domain, train=inside, val=out, test=inside, official_split=True))
    return result


def _deal_images(domain: Domain, seed: int, left_out: Sequence[Place]) -> list[Indices]:
    """`left_out` are files that DomainBed has and dgbench does not. They are dealt too, so that no other moves."""
    count, places = len(domain.labels), [*_places(domain), *left_out]
    in_domainbeds_order = np.array(sorted(range(len(places)), key=places.__getitem__))
    dealt = in_domainbeds_order[np.random.RandomState(seed).permutation(len(places))]
    return [np.sort(part[part < count]) for part in np.split(dealt, [int(_OUT_SHARE * len(places))])]


def _deal_groups(groups: Indices, trial: int) -> list[Indices]:
    """A group has the same draw in every domain, so domains that share groups mostly agree on them."""
    names = [f"{trial} {group or f'image {place}'}" for place, group in enumerate(groups.tolist())]
    _, members, sizes = np.unique([group_number(name) for name in names], return_inverse=True, return_counts=True)
    shares = sizes.cumsum()[:-1] / len(groups)  # the last group always stays in
    taken = 1 + np.abs(shares - _OUT_SHARE).argmin() if len(shares) else 0
    return [np.flatnonzero(members < taken), np.flatnonzero(members >= taken)]


def _places(domain: Domain) -> list[Place]:
    """What torchvision's ImageFolder sorts by: code points, so `TV` comes before `Table`."""
    places = []
    for index, label in enumerate(domain.labels.tolist()):
        class_name = domain.classes[label]
        *folders, name = domain.images.name(index).split("/")
        depths = [depth for depth, folder in enumerate(folders, start=1) if name_key(folder) == name_key(class_name)]
        below = "/".join(folders[max(depths, default=len(folders)) :])
        places.append((class_name, below, name if isinstance(domain.images, ImageFiles) else name.zfill(12)))
    return places
