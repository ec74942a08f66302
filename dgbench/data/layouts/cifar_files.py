"""CIFAR's files: the clean batches, the corrupted arrays, and image folders of either."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgbench.common.errors import UserError, listing
from dgbench.data.images.sources import ImageArray, ImageFiles, Images, Indices
from dgbench.data.layouts.tree import file_order, image_folders, walk_images
from dgbench.data.names import name_key

SEVERITIES = (1, 2, 3, 4, 5)
_SIDE = 32
_SHORT_NAMES = {"plane": "airplane", "car": "automobile"}
_BATCHES = {
    10: {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
    100: {"train": ["train"], "test": ["test"]},
}


def holds_batches(folder: Path, classes: int) -> bool:
    return classes in _BATCHES and (folder / _BATCHES[classes]["train"][0]).is_file()


def read_batches(folder: Path, split: str, classes: int) -> tuple[Images, Indices]:
    """Ordered by class, as image folders are, so that both give the same run."""
    batches = [_read_batch(folder / name, classes) for name in _BATCHES[classes][split]]
    rows, labels = (np.concatenate(column) for column in zip(*batches, strict=True))
    order = np.argsort(labels, kind="stable")
    pixels = rows.reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)
    return ImageArray(np.ascontiguousarray(pixels[order]), order), labels[order]


def read_class_folders(root: Path, folders: Sequence[Path], classes: Sequence[str]) -> tuple[Images, Indices, Indices]:
    """The images of `folders`, their labels, and which of the folders each is from."""
    files, labels, places = [], [], []
    for place, folder in enumerate(folders):
        for label, child in enumerate(_in_label_order(folder, classes)):
            prefix, names = child.relative_to(root).as_posix(), sorted(walk_images(child), key=file_order)
            files += [f"{prefix}/{name}" for name in names]
            labels += [label] * len(names)
            places += [place] * len(names)
    return ImageFiles(root, files), np.array(labels), np.array(places)


def read_corrupted_array(path: Path, classes: int) -> tuple[Images, Indices, Indices]:
    """Memory-mapped images, their labels, and their severities: a fifth of the rows each."""
    pixels, labels = _load_array(path), np.array(_load_array(path.with_name("labels.npy")), np.int64).ravel()
    if len(pixels) == len(labels) * len(SEVERITIES):
        labels = np.tile(labels, len(SEVERITIES))
    fits = pixels.dtype == np.uint8 and pixels.shape == (len(labels), _SIDE, _SIDE, 3)
    if not fits or len(labels) % len(SEVERITIES) or not _are_labels(labels, classes) or labels.max() < classes - 1:
        raise UserError(
            f"{path} ({pixels.dtype}, {pixels.shape}) and its {len(labels):,} labels are not CIFAR-{classes}-C's: "
            f"expected uint8 N×32×32×3 over five severities, and labels from 0 to {classes - 1}. "
            "Check the path, or get them again."
        )
    return ImageArray(pixels, file=path), labels, np.repeat(SEVERITIES, len(labels) // len(SEVERITIES))


def _in_label_order(folder: Path, classes: Sequence[str]) -> list[Path]:
    children = image_folders(folder)
    if len(children) != len(classes):
        raise UserError(f"{folder} has {len(children)} class folders with images, not {len(classes)}. Get it again.")
    if classes[0].isdigit() or all(child.name.isdigit() for child in children):
        # CIFAR numbers its classes in the order of their names.
        return sorted(children, key=lambda child: child.name.casefold().zfill(8))
    by_name = {_SHORT_NAMES.get(name_key(child.name), name_key(child.name)): child for child in children}
    if absent := [name for name in classes if name not in by_name]:
        raise UserError(f"{folder} has no class folder {listing(absent)}. Use CIFAR's class names, or their numbers.")
    return [by_name[name] for name in classes]


def _are_labels(labels: Indices, classes: int) -> bool:
    return len(labels) > 0 and labels.min() >= 0 and labels.max() < classes


def _load_array(path: Path) -> NDArray[Any]:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError):
        raise UserError(f"{path} is absent, truncated, or not a plain array. Get it again.") from None


def _read_batch(path: Path, classes: int) -> tuple[NDArray[np.uint8], Indices]:
    try:
        content = _ArrayUnpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()
        content = {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}
        rows, labels = content["data"], np.array(content["labels" if classes == 10 else "fine_labels"], np.int64)
        if rows.dtype != np.uint8 or rows.shape != (len(labels), 3 * _SIDE**2) or not _are_labels(labels, classes):
            raise ValueError("its images and labels do not fit")
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(f"Cannot read {path} as a CIFAR-{classes} batch ({error}). Get it again.") from None
    return rows, labels


class _ArrayUnpickler(pickle.Unpickler):
    """Builds plain containers and NumPy arrays, and calls nothing else."""

    _ALLOWED = frozenset(
        {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.numeric", "_frombuffer"),
            ("_codecs", "encode"),  # how Python 3 writes bytes in the old protocols
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)
