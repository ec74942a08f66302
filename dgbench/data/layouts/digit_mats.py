"""Digit5's `.mat` files, each of which arranges its images and labels differently."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError
from dgbench.data.images.sources import Indices, Pixels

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

Array = NDArray[Any]


def read_mats(domain: str, folder: Path) -> list[tuple[Pixels, Indices]]:
    """The training set and the test set."""
    paths = [folder / name for name in MAT_FILES[domain]]
    try:
        return [_checked(_rgb(images), _digits(labels)) for images, labels in _pairs(domain, paths)]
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


def _rgb(images: Array) -> Array:
    images = images[..., None] if images.ndim == 3 else images
    return np.broadcast_to(images, (*images.shape[:3], 3))


def _digits(labels: Array) -> Indices:
    """From one-hot rows, or from numbers among which 10 means 0."""
    one_hot = labels.shape[1] == 10
    return labels.argmax(axis=1) if one_hot else labels.ravel().astype(np.int64) % 10


def _checked(images: Array, labels: Indices) -> tuple[Pixels, Indices]:
    if images.dtype != np.uint8 or len(images) != len(labels):
        raise ValueError(f"it has {len(images):,} images of {images.dtype} and {len(labels):,} labels")
    return images, labels
