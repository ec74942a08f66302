"""A user's own `<domain>/<class>/<image>` tree, or a manifest in its place."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from dgbench.cautions import caution
from dgbench.data.layouts.class_folders import Sample, domain_from_samples, scan_classes, scan_domain, split_folders
from dgbench.data.layouts.tree import SEARCH_DEPTH, image_folders, short_name
from dgbench.data.lookalikes import warn_of_lookalikes
from dgbench.data.names import match_names, name_key, readable
from dgbench.data.readers.manifest import OwnTitles, read_manifest
from dgbench.data.table import Request, SampleTable
from dgbench.errors import UserError, listing

_TREE = "<dataset.path>/<domain>/<class>/<image>"
_MANIFEST = "a CSV file with the columns path, label and domain"


def read(request: Request, columns: OwnTitles | None = None, encoding: str | None = None) -> SampleTable:
    """`columns` and `encoding` are a manifest's."""
    if request.path is None:
        raise UserError(f"dataset=folder needs dataset.path=FOLDER, laid out as {_TREE}, or {_MANIFEST}.")
    path = request.path.expanduser().absolute()
    if path.is_file():
        return read_manifest(path, request, columns, encoding)
    if not path.is_dir():
        raise UserError(f"dataset.path={request.path} does not exist. Expected {_TREE}, or {_MANIFEST}.")
    if columns:
        raise UserError(
            f"dataset.columns is for a manifest, but {path} is a folder. Name the manifest in dataset.path."
        )
    root = _skip_wrappers(path)
    children = image_folders(root)
    if not request.trains and children and not any(map(image_folders, children)):  # one domain's class folders
        samples = scan_domain(root.parent, root)
        warn_of_lookalikes("class", (sample.class_name for sample in samples))
        return SampleTable((domain_from_samples(readable(root.name), root.parent, samples),))
    found = _domain_folders(root)
    if len(found) < (2 if request.trains else 1):
        raise UserError(
            f"{path} holds fewer than two domains with class folders, and one must be held out. Expected {_TREE}."
        )
    domains, class_names = [], set()
    for name in match_names(request.domains or found, found, "dataset.domains"):
        samples = [
            sample
            for folder, split in found[name]
            for sample in (scan_classes(root, folder, (split,)) if split else scan_domain(root, folder))
        ]
        _check_depth(root, name, samples)
        domains.append(domain_from_samples(name, root, samples))
        class_names |= {sample.class_name for sample in samples}
    warn_of_lookalikes("class", class_names)
    warn_of_lookalikes("domain", (readable(folder.name) for folders in found.values() for folder, _ in folders))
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
                caution(
                    f"{short_name(folder)} has images but no class folders, and is left out. Sort them into classes."
                )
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
