"""A user's own `<domain>/<class>/<image>` tree, or a manifest in its place."""

import glob
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError, listing
from dgbench.data.names import Lookalikes, check_siblings, name_key, numbers_alike
from dgbench.data.readers import manifest
from dgbench.data.readers.class_folders import (
    SPLIT_NAMES,
    FolderOptions,
    Sample,
    domain_from_samples,
    scan_classes,
    scan_domain,
    short_name,
    split_folders,
    split_names,
)
from dgbench.data.readers.files import SEARCH_DEPTH, entries, image_folders, subfolders, walk_images
from dgbench.data.readers.manifest import OwnSplits, OwnTitles, TableOptions, Words
from dgbench.data.readers.mask_folders import mask_table, pairs_of_folders
from dgbench.data.table import Request, SampleTable

_TREE = "<dataset.path>/<domain>/<class>/<image>"
_MANIFEST = "a CSV file with the columns path, label and domain"
#: Hugging Face's names for the manifest of a folder.
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

#: A domain's folders, each with its split if `train` and `val` stand above the domains.
_Folders = list[tuple[Path, str | None]]


def read(
    request: Request,
    columns: OwnTitles | None = None,
    splits: OwnSplits | None = None,
    files: str | None = None,
    missing: Words | None = None,
    labels_are_classes: bool = False,
    lookalikes: Lookalikes | None = None,
    ignore: Words = (),
    encoding: str | None = None,
) -> SampleTable:
    """configs/dataset/folder.yaml explains the options."""
    if request.path is None:
        raise UserError(f"dataset=folder needs dataset.path=FOLDER, laid out as {_TREE}, or {_MANIFEST}.")
    path = request.path.expanduser().absolute()
    options = TableOptions(columns, splits, files, missing, labels_are_classes, lookalikes, encoding)
    if path.is_file():
        if ignore:
            raise UserError(f"dataset.ignore is for a folder, but {path} is a manifest. Remove those rows from it.")
        return manifest.read_tables({path.parent: manifest.open_table(path, options)}, path.parent, request, options)
    if not path.is_dir():
        raise UserError(f"dataset.path={request.path} does not exist. Expected {_TREE}, or {_MANIFEST}.")
    ignore = [pattern for pattern in ignore if Path(pattern).parts]

    root, metadata = _find_metadata(path, ignore)
    tables = {file.parent: manifest.open_table(file, options) for file in metadata}
    is_meant = any(manifest.describes_images(table, options) for table in tables.values())
    if tables and (is_meant or columns or not _is_sorted(root, ignore)):
        return manifest.read_tables(tables, root, request, options, in_tree=True)
    if request.label_column == "mask":
        return manifest.read_tables({path: mask_table(path, ignore, split_names(splits))}, path, request, options)
    if given := [key for key in ("columns", "files", "missing") if getattr(options, key)]:
        raise UserError(f"dataset.{given[0]} is for a manifest, but {path} is a folder. Name one in dataset.path.")
    if not labels_are_classes and pairs_of_folders(path, ignore, depth=2):
        raise UserError(
            f"{path} holds images beside their masks. To learn those, add task=segmentation. "
            "If they are two classes, add dataset.labels_are_classes=true."
        )
    folder_options = FolderOptions([*ignore, *_unwanted(path, request)], encoding, split_names(splits))
    return _read_tree(path, request, folder_options, lookalikes)


def inherited_options(path: Path, given: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, and what a finished run was told of its own data, as far as that bears on the data at `path`."""
    options = {key: earlier[key] for key in ("splits", "labels_are_classes", "lookalikes") if key in earlier}
    options.update(given)
    if not earlier.keys() & {"columns", "missing"}:
        return options
    tables = _find_metadata(path, given.get("ignore", ()))[1] if path.is_dir() else [path]
    if not tables or not tables[0].is_file():
        return options
    own, encoding = given.get("columns", {}), given.get("encoding")
    titles = dict(manifest.titles_that_fit(tables[0], earlier.get("columns", {}), encoding))
    if "label" in own:
        titles.pop("mask", None)  # which is another name for that column
    if columns := titles | own:
        options["columns"] = columns
    how = TableOptions(encoding=encoding)
    # A folder's metadata may be mere captions, and then the folders are read.
    if "missing" in earlier and (
        columns or path.is_file() or manifest.describes_images(manifest.open_table(tables[0], how), how)
    ):
        options.setdefault("missing", earlier["missing"])
    return options


def _find_metadata(root: Path, ignore: Sequence[str]) -> tuple[Path, list[Path]]:
    """The folder's own metadata file, or one in each of its domains or splits; and the folder, past any wrapper."""
    level = [root]
    for depth in range(3):
        if depth:
            level = [child for folder in level for child in subfolders(folder, ignore)]
            if len(level) == 1 and level[0].parent == root and name_key(level[0].name) not in SPLIT_NAMES:
                root = level[0]
        named = [
            [folder / name for name in _METADATA if not any(map((folder / name).match, ignore))] for folder in level
        ]
        found = [[file for file in files if os.access(file, os.F_OK)] for files in named]
        if twice := next((each for each in found if len(each) > 1), None):
            raise UserError(f"Both {twice[0]} and {twice[1].name} may list the images. Name one in dataset.ignore.")
        if any(found):
            others = [folder for folder, each in zip(level, found, strict=True) if not each]
            if any(next(walk_images(folder, ignore), None) for folder in others):
                break  # it would speak for only some of the images
            return root, [each[0] for each in found if each]
    return root, []


def _is_sorted(root: Path, ignore: Sequence[str]) -> bool:
    """Whether its folders could be classes or domains."""
    children = image_folders(root, ignore)
    named = [child for child in children if name_key(child.name) not in SPLIT_NAMES]
    return len(named) > 1 or any(len(image_folders(child, ignore)) > 1 for child in children)


def _unwanted(path: Path, request: Request) -> list[str]:
    """Patterns for what lies beside the domains that `dataset.domains` names."""
    found, wanted = entries(path), set(map(name_key, request.domains or ()))
    if not wanted or not wanted <= {name_key(entry.name) for entry in found}:
        return []
    return [glob.escape(entry.path) for entry in found if name_key(entry.name) not in wanted]


def _read_tree(path: Path, request: Request, options: FolderOptions, lookalikes: Lookalikes | None) -> SampleTable:
    root, passed = _skip_wrappers(path, options)
    found = _domain_folders(root, options)
    if not found:  # the class folders of one domain
        if not image_folders(root, options.ignore):
            raise UserError(f"{path} holds no images in class folders. Expected {_TREE}, or {_MANIFEST}.")
        for folder in passed:
            _unsorted(folder, options)
        found, root = {options.name(root): [(root, None)]}, root.parent
    samples: dict[str, list[Sample]] = {name: [] for name in request.wanted(found)}
    for name, own in samples.items():
        for folder, split in found[name]:
            own += scan_classes(root, folder, (split,), options) if split else scan_domain(root, folder, options)
    classes = numbers_alike("class", (sample.class_name for own in samples.values() for sample in own), lookalikes)
    domains = []
    for name, own in samples.items():
        own = [replace(sample, class_name=classes[sample.class_name]) for sample in own]
        domains.append(domain_from_samples(name, root, own, lookalikes))
        _check_depth(root, name, own)
    check_siblings([domain.classes for domain in domains])
    return SampleTable(tuple(domains))


def _domain_folders(root: Path, options: FolderOptions) -> dict[str, _Folders]:
    """None, if the folders in `root` are classes."""
    parents: Mapping[Path, str | None] = split_folders(root, options) or {root: None}
    spellings: dict[str, _Folders] = defaultdict(list)
    unsorted = []
    for parent, split in parents.items():
        for folder in image_folders(parent, options.ignore):
            if image_folders(folder, options.ignore) or split == "test":  # which may have no labels
                spellings[name_key(options.name(folder))].append((folder, split))
            else:
                unsorted.append(folder)
    if not any(image_folders(folder, options.ignore) for same in spellings.values() for folder, _ in same):
        return {}
    for folder in unsorted:
        _unsorted(folder, options)
    return {options.name(same[0][0]): same for _, same in sorted(spellings.items())}


def _unsorted(folder: Path, options: FolderOptions) -> None:
    name = short_name(folder)
    options.stray(f"{name} has images but no class folders", "Sort them into classes", glob.escape(name))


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


def _skip_wrappers(root: Path, options: FolderOptions) -> tuple[Path, list[Path]]:
    """Steps into folders that only wrap the tree, as an unpacked archive's do. Also gives those it last passed by."""
    passed: list[Path] = []
    for _ in range(SEARCH_DEPTH):
        children = image_folders(root, options.ignore)
        deep = [child for child in children if image_folders(child, options.ignore)]
        if len(deep) != 1:
            break
        root, passed = deep[0], [child for child in children if child not in deep]
    return root, passed
