"""Digit5, from its `.mat` files or from the folders that Dassl extracts them to."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from dgbench.common.errors import UserError
from dgbench.common.settings import Count
from dgbench.data.images.sources import ImageArray, ImageFiles, Images, Indices
from dgbench.data.layouts.digit_mats import MAT_FILES, read_mats
from dgbench.data.layouts.locate import lacking_domains, locate_domains, starting_points
from dgbench.data.layouts.tree import find_folder, loose_images, subfolders
from dgbench.data.names import match_names, name_key
from dgbench.data.table import Domain, Request, SampleTable, make_domain

FOLDERS = ("digit5", "Digit-Five", "digits5")
DOMAINS = {"mnist": (), "mnist_m": (), "svhn": (), "syn": ("synth",), "usps": ()}
_EXTRACTED = "{train_images,test_images}/<index>_<label>.jpg"
_FILE_NAME = re.compile(r"(\d+)_(\d|10)\.\w+")


def read(request: Request, train_images: Count, form: Literal["auto", "mat", "folders"]) -> SampleTable:
    """`auto` prefers the `.mat` files, since extracting them to JPEG loses detail."""
    wanted = match_names(request.domains or DOMAINS, DOMAINS, "dataset.domains")
    mats = None if form == "folders" else _find_mats(request)
    if mats is not None:
        present = [name for name in wanted if all((mats / file).is_file() for file in MAT_FILES[name])]
        if present != wanted:
            files = ", ".join(file for name in wanted for file in MAT_FILES[name])
            raise lacking_domains(mats, wanted, present, f"digit5/Digit-Five/{{{files}}}")
        return SampleTable(tuple(_from_mats(name, mats, train_images) for name in wanted))
    if form == "mat":
        raise UserError("dataset.form=mat, but Digit5's .mat files were not found. Check data_root or dataset.path.")
    root, found = locate_domains(request, FOLDERS, DOMAINS, below=f"{_EXTRACTED}, or digit5/Digit-Five/*.mat")
    return SampleTable(tuple(_from_folders(name, root, folder, train_images) for name, folder in found.items()))


def _find_mats(request: Request) -> Path | None:
    def holds_one(folder: Path) -> bool:
        return any((folder / files[0]).is_file() for files in MAT_FILES.values())

    found = (find_folder(start, holds_one, depth=2) for start in starting_points(request, FOLDERS))
    return next(filter(None, found), None)


def _from_mats(name: str, folder: Path, train_images: int) -> Domain:
    (train, train_labels), (test, test_labels) = read_mats(name, folder)
    return _domain(name, ImageArray(np.concatenate([train, test])), train_labels, test_labels, train_images)


def _from_folders(name: str, root: Path, folder: Path, train_images: int) -> Domain:
    (train, train_labels), (test, test_labels) = (_numbered_files(root, folder, split) for split in ("train", "test"))
    return _domain(name, ImageFiles(root, train + test), train_labels, test_labels, train_images)


def _numbered_files(root: Path, domain: Path, split: str) -> tuple[list[str], Indices]:
    folder = next((each for each in subfolders(domain) if name_key(each.name) == f"{split}images"), None)
    names = loose_images(folder) if folder else []
    if folder is None or not names:
        raise UserError(f"{domain} has no {split}_images. Expected {domain.name}/{_EXTRACTED}.")
    entries = []
    for name in names:
        if not (match := _FILE_NAME.fullmatch(name)):
            raise UserError(f"{folder / name} is not named <index>_<label>. Rename it, or move it away.")
        entries.append((int(match[1]), int(match[2]) % 10, name))
    entries.sort()
    prefix = folder.relative_to(root).as_posix()
    return [f"{prefix}/{name}" for _, _, name in entries], np.array([label for _, label, _ in entries])


def _domain(name: str, images: Images, train_labels: Indices, test_labels: Indices, train_images: int) -> Domain:
    """`images` holds the training set, then the test set, which also validates when the domain is a source."""
    count = len(train_labels)
    # The released code takes the first files of an unsorted listing, which cannot be recovered.
    train = np.sort(np.random.RandomState(0).permutation(count)[:train_images])
    test = count + np.arange(len(test_labels))
    digits = [str(label) for label in np.concatenate([train_labels, test_labels]).tolist()]
    return make_domain(name, images, digits, train, val=test, test=test)
