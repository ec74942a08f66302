"""A user's own `<domain>/<class>/<image>` tree, or a manifest in its place."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from dgbench.data.layouts.class_folders import Sample, domain_from_samples, scan_classes, scan_domain, split_folders
from dgbench.data.layouts.tree import SEARCH_DEPTH, image_folders
from dgbench.data.names import match_names, name_key, readable
from dgbench.data.readers.manifest import read_manifest
from dgbench.data.table import Request, SampleTable
from dgbench.errors import UserError, listing

log = logging.getLogger(__name__)

_TREE = "<dataset.path>/<domain>/<class>/<image>"
_MANIFEST = "a CSV file with the columns path, label and domain"


def read(request: Request) -> SampleTable:
    if request.path is None:
        raise UserError(f"dataset=folder needs dataset.path=FOLDER, laid out as {_TREE}, or {_MANIFEST}.")
    path = request.path.expanduser().absolute()
    if path.is_file():
        return read_manifest(path, request)
    if not path.is_dir():
        raise UserError(f"dataset.path={request.path} does not exist. Expected {_TREE}, or {_MANIFEST}.")
    root = _skip_wrappers(path)
    children = image_folders(root)
    if not request.trains and children and not any(map(image_folders, children)):  # one domain's class folders
        return SampleTable((domain_from_samples(readable(root.name), root.parent, scan_domain(root.parent, root)),))
    found = _domain_folders(root)
    if len(found) < (2 if request.trains else 1):
        raise UserError(
            f"{path} holds fewer than two domains with class folders, and one must be held out. Expected {_TREE}."
        )
    domains = []
    for name in match_names(request.domains or found, found, "dataset.domains"):
        samples = [
            sample
            for folder, split in found[name]
            for sample in (scan_classes(root, folder, (split,)) if split else scan_domain(root, folder))
        ]
        _check_depth(root, name, samples)
        domains.append(domain_from_samples(name, root, samples))
    return SampleTable(tuple(domains))


def _domain_folders(root: Path) -> dict[str, list[tuple[Path, str | None]]]:
    """Each domain's folders, with their split if `train` and `val` stand above the domains."""
    splits = split_folders(root)
    parents: Mapping[Path, str | None] = splits or {root: None}
    spellings = defaultdict(list)
    for parent, split in parents.items():
        for folder in image_folders(parent):
            if image_folders(folder):
                spellings[name_key(readable(folder.name))].append((folder, split))
            else:
                log.warning("%s has images but no class folders, and is left out.", folder)
    if splits and not spellings:
        raise UserError(f"{root} has train and val folders, but no domain folders in them. Expected {_TREE}.")
    return {readable(same[0][0].name): same for _, same in sorted(spellings.items())}


def _check_depth(root: Path, domain: str, samples: Sequence[Sample]) -> None:
    """If every class holds just the same subfolders, those are the classes, and training would learn domains."""
    inner = defaultdict(set)
    for sample in samples:
        inner[sample.class_name].add(sample.name.partition("/")[0] if "/" in sample.name else "")
    first, *others = inner.values()
    if others and len(first) > 1 and "" not in first and all(each == first for each in others):
        raise UserError(
            f"The images of {root / domain} lie one level too deep: each of {listing(sorted(inner))} holds only the "
            f"folders {listing(sorted(first))}. Expected {_TREE}. Change dataset.path, or give {_MANIFEST}."
        )


def _skip_wrappers(root: Path) -> Path:
    """Step into folders that only wrap the tree, as an unpacked archive's do."""
    for _ in range(SEARCH_DEPTH):
        children = [child for child in image_folders(root) if image_folders(child)]
        if len(children) != 1:
            break
        root = children[0]
    return root
