"""Digit5, from its `.mat` files or from the folders that Dassl extracts them to."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError
from dgbench.common.settings import Count
from dgbench.data.images import ImageArray, ImageFiles, Images, Indices, Pixels
from dgbench.data.readers.files import (
    find_folder,
    folders_by_key,
    lacking_domains,
    locate_domains,
    loose_images,
    starting_points,
)
from dgbench.data.table import Domain, Request, SampleTable, make_domain

FOLDERS = ("digit5", "Digit-Five", "digits5")
DOMAINS = {"mnist": (), "mnist_m": (), "svhn": (), "syn": ("synth",), "usps": ()}
MAT_FILES = {
    "mnist": ("mnist_data.mat",),
    "mnist_m": ("mnistm_with_label.mat",),
    "svhn": ("svhn_train_32x32.mat", "svhn_test_32x32.mat"),
    "syn": ("syn_number.mat",),
    "usps": ("usps_28x28.mat",),
}
#: Training images and labels, then test images and labels.
_VARIABLES = {
    "mnist": ("train_32", "label_train", "test_32", "label_test"),
    "mnist_m": ("train", "label_train", "test", "label_test"),
    "syn": ("train_data", "train_label", "test_data", "test_label"),
}
_EXTRACTED = "{train_images,test_images}/<index>_<label>.jpg"
_FILE_NAME = re.compile(r"(\d+)_(\d|10)\.\w+")


Array = NDArray[Any]
#: The images of a training set and then of its test set, and the labels of each.
Digits = tuple[Images, Indices, Indices]


def read(request: Request, train_images: Count, form: Literal["auto", "mat", "folders"]) -> SampleTable:
    """`auto` prefers the `.mat` files, since extracting them to JPEG loses detail."""
    wanted = request.wanted(DOMAINS)
    mats = None if form == "folders" else find_folder(starting_points(request, FOLDERS), _holds_mats, depth=2)
    if mats is not None:
        present = [name for name in wanted if all((mats / file).is_file() for file in MAT_FILES[name])]
        if present != wanted:
            files = ", ".join(file for name in wanted for file in MAT_FILES[name])
            raise lacking_domains(mats, wanted, present, f"digit5/Digit-Five/{{{files}}}")
        return SampleTable(tuple(_domain(name, *_from_mats(name, mats), train_images) for name in wanted))
    if form == "mat":
        raise UserError("dataset.form=mat, but Digit5's .mat files were not found. Check data_root or dataset.path.")
    root, found = locate_domains(request, FOLDERS, DOMAINS, below=f"{_EXTRACTED}, or digit5/Digit-Five/*.mat")
    return SampleTable(tuple(_domain(name, *_from_folders(root, found[name]), train_images) for name in found))


def _holds_mats(folder: Path) -> bool:
    return any((folder / files[0]).is_file() for files in MAT_FILES.values())


def _from_folders(root: Path, folder: Path) -> Digits:
    (train, train_labels), (test, test_labels) = (_numbered_files(root, folder, split) for split in ("train", "test"))
    return ImageFiles(root, train + test), train_labels, test_labels


def _numbered_files(root: Path, domain: Path, split: str) -> tuple[list[str], Indices]:
    folder = folders_by_key(domain).get(f"{split}images")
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


def _from_mats(domain: str, folder: Path) -> Digits:
    """Each file arranges its images and labels differently."""
    paths = [folder / name for name in MAT_FILES[domain]]
    try:
        (train, train_labels), (test, test_labels) = (_converted(*pair) for pair in _pairs(domain, paths))
        return ImageArray(np.concatenate([train, test])), train_labels, test_labels
    except MemoryError:
        raise
    except Exception as error:  # a damaged file makes scipy raise many kinds
        cause = f"it has no variable {error}" if isinstance(error, KeyError) else str(error)
        names = " or ".join(map(str, paths))
        raise UserError(f"Cannot read {names} as Digit5's {domain} ({cause}). Get the file again.") from None


def _pairs(domain: str, paths: list[Path]) -> list[tuple[Array, Array]]:
    if domain == "svhn":
        splits = [_load(path, "X", "y") for path in paths]
        return [(np.moveaxis(images, 3, 0), labels) for images, labels in splits]
    if domain == "usps":
        (cells,) = _load(paths[0], "dataset")
        return [((images[:, 0] * 255).astype(np.uint8), labels) for images, labels in cells]
    train, train_labels, test, test_labels = _load(paths[0], *_VARIABLES[domain])
    return [(train, train_labels), (test, test_labels)]


def _load(path: Path, *names: str) -> list[Array]:
    from scipy.io import loadmat

    content = loadmat(path, variable_names=names)
    return [content[name] for name in names]


def _converted(images: Array, labels: Array) -> tuple[Pixels, Indices]:
    """RGB images, and digits from one-hot rows or from numbers among which 10 means 0."""
    digits = labels.argmax(axis=1) if labels.shape[1] == 10 else labels.ravel().astype(np.int64) % 10
    if images.dtype != np.uint8 or len(images) != len(digits):
        raise ValueError(f"it has {len(images):,} images of {images.dtype} and {len(digits):,} labels")
    images = images[..., None] if images.ndim == 3 else images
    return np.broadcast_to(images, (*images.shape[:3], 3)), digits
