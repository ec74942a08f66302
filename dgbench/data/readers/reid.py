"""Person re-identification sets in Market-1501's layout, each of which is one domain."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.data.images import ImageFiles
from dgbench.data.names import name_key
from dgbench.data.readers.files import (
    file_order,
    find_folder,
    folders_by_key,
    loose_images,
    missing,
    named_folders,
)
from dgbench.data.splits import GALLERY, QUERY, hold_out_people
from dgbench.data.table import Domain, IncompleteDataset, MissingDataset, Request, SampleTable

_ROLES = {"bounding_box_train": QUERY | GALLERY, "query": QUERY, "bounding_box_test": GALLERY}
_TREE = f"{{{','.join(_ROLES)}}}/<identity>_c<camera>...jpg"
_NAME = re.compile(r"(-?\d{1,9})_c(\d{1,9})", re.IGNORECASE)
_JUNK = -1


def read(request: Request, domains: Mapping[str, Sequence[str]], advice: Mapping[str, str]) -> SampleTable:
    """`domains` gives each one's other folder names, and `advice` how to come by it."""
    wanted = request.wanted(domains)
    start = request.data_root if request.path is None else request.path.expanduser()
    roots = {name: find_folder(named_folders(start, [name, *domains[name]]), _split_folders) for name in wanted}
    if absent := [name for name, root in roots.items() if root is None]:
        trees = "\n  ".join(f"{name}/{_TREE}" for name in absent)
        routes = "".join(f"\n{advice[name]}" for name in absent if name in advice)
        if len(absent) == len(wanted):
            raise MissingDataset(f"{missing(request, trees)}{routes}")
        where = request.path or request.data_root
        raise IncompleteDataset(
            f"{request.name} lacks the domain {listing(absent)}. Expected in {where}:\n  {trees}{routes}"
        )
    found = tuple(_domain(name, root) for name, root in roots.items() if root is not None)
    return SampleTable(found, notes=("Re-identification: accuracy is rank 1.",))


def _split_folders(root: Path) -> dict[str, Path]:
    children = folders_by_key(root)
    return {split: children[name_key(split)] for split in _ROLES if name_key(split) in children}


def _domain(name: str, root: Path) -> Domain:
    folders, files, rows = _split_folders(root), [], []
    for split, role in _ROLES.items():
        names = sorted(loose_images(folders[split]), key=file_order) if split in folders else []
        if not names:
            raise UserError(f"{root} has no images in {split}/. Expected:\n  {root.name}/{_TREE}\nUnpack it again.")
        for image in names:
            file = f"{folders[split].name}/{image}"
            if (parts := _NAME.match(image)) is None:
                raise UserError(f"{root / file} is not named <identity>_c<camera>...jpg. Rename it, or move it away.")
            if int(parts[1]) != _JUNK:
                files.append(file)
                rows.append((int(parts[1]), int(parts[2]), role))
    identities, cameras, roles = np.array(rows, np.int64).reshape(-1, 3).T
    people, labels = np.unique(identities, return_inverse=True)
    trains = roles == QUERY | GALLERY
    train, val = hold_out_people(np.flatnonzero(trains), labels, cameras, roles)
    if not len(val) or len(np.unique(labels[train])) < 2:
        raise UserError(
            f"{root} has too few people to train on and to validate with. Its training folder needs four, "
            "two of whom have a match from another camera. Check that the copy is whole."
        )
    classes = tuple(f"{name}/{person:04}" for person in people)
    test, images = np.flatnonzero(~trains), ImageFiles(root, files)
    return Domain(name, images, classes, labels, train, val, test, official_split=False, cameras=cameras, roles=roles)
