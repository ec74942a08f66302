"""CIFAR-10-C and CIFAR-100-C: the clean training set is the source, and each corruption a target."""

import inspect
import io
import pickle
import threading
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgbench.common.errors import UserError, listing
from dgbench.common.hashing import hash_value
from dgbench.common.settings import Count
from dgbench.data.images import ImageArray, ImageFiles, Images, Indices
from dgbench.data.names import match_names, name_key
from dgbench.data.readers.files import (
    file_order,
    find_folder,
    image_folders,
    lacking_domains,
    missing,
    named_folders,
    walk_images,
)
from dgbench.data.splits import stratified_subset
from dgbench.data.table import Domain, MissingDataset, Request, SampleTable, make_domain

CLEAN = "clean"
STANDARD = (
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression",
)  # fmt: skip
EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
SEVERITIES = (1, 2, 3, 4, 5)
_SIDE = 32
_SHORT_NAMES = {"plane": "airplane", "car": "automobile"}
_BATCHES = {
    10: {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
    100: {"train": ["train"], "test": ["test"]},
}
_DISTRIBUTION = "imagecorruptions-imaug"
# The library draws from NumPy's global generator, so only one thread may use it at a time.
_GLOBAL_GENERATOR = threading.Lock()
_GENERATED = "Generated corruptions, at severities meant for larger images: not comparable with the official set's."
_JPEG = "Read from JPEG copies, which alter the corruptions: not comparable with scores on the official arrays."


def read(
    request: Request,
    classes: int | Sequence[str],
    corruptions: Literal["official", "generated"],
    per_severity: Count | None = None,
) -> SampleTable:
    """`classes` is their names in CIFAR's order, or just their number."""
    names = [f"{label:03}" for label in range(classes)] if isinstance(classes, int) else list(classes)
    count = len(names)
    chosen = match_names(request.domains or (), (CLEAN, *STANDARD, *EXTRA), "dataset.domains")
    chosen = [name for name in chosen if name != CLEAN]
    clean = _find(request, count, lambda folder: _holds_batches(folder, count) or _holds_splits(folder))
    if clean is None:
        raise missing(request, _tree(count))

    notes = []
    if corruptions == "generated":
        library_version()
        test = _read_clean(clean, "test", names)
        sets = {name: _generated(name, *test) for name in chosen or (*STANDARD, *EXTRA)}
        notes.append(_GENERATED)
    else:
        official = _find_official(request, count)
        present = _present(official)
        wanted = chosen or [*STANDARD, *(name for name in EXTRA if name in present)]
        if not set(wanted) <= set(present):
            raise lacking_domains(official, wanted, present, _tree(count))
        sets = {name: _read_corrupted(official, name, names) for name in wanted}
        if any(images.name(0).lower().endswith((".jpg", ".jpeg")) for images, _, _ in sets.values()):
            notes.append(_JPEG)
    if not chosen:
        notes.append("With all corruptions held out, the score is the mean over the standard 15 and their severities.")
    if per_severity:
        notes.append(f"A subset: at most {per_severity:,} images of each corruption and severity.")

    images, labels = _read_clean(clean, "train", names)
    source = make_domain(CLEAN, images, [names[label] for label in labels], test=labels[:0])
    targets = [_target(name, *each, names, per_severity) for name, each in sets.items()]
    return SampleTable((source, *targets), tuple(notes), sources=(CLEAN,))


def _find_official(request: Request, count: int) -> Path:
    """The arrays before any folders of images, which may be JPEG copies."""
    arrays = _find(request, count, lambda folder: _present(folder) and (folder / "labels.npy").is_file())
    if found := arrays or _find(request, count, _present):
        return found
    raise MissingDataset(
        f"The clean CIFAR-{count} is there, but not the corruptions of CIFAR-{count}-C. Expected:\n  {_tree(count)}\n"
        "Get them, or set dataset.corruptions=generated, whose scores do not compare with CIFAR-C's."
    )


def _find(request: Request, count: int, matches: Callable[[Path], object]) -> Path | None:
    """The clean and the corrupted set lie side by side, and `dataset.path` may name either or their parent."""
    folders = [f"cifar{count}{ending}" for ending in ("c", "", "-batches-py", "-python")]
    if request.path is None:
        starts = named_folders(request.data_root, folders)
    else:
        path = request.path.expanduser().absolute()
        starts = [*named_folders(path, folders), path, *named_folders(path.parent, folders)] if path.is_dir() else []
    return find_folder(starts, matches, depth=1)


def _tree(count: int) -> str:
    batches = "cifar-10-batches-py" if count == 10 else f"cifar-{count}-python"
    return (
        f"{batches}/, or cifar{count}/{{train,test}}/<class>/<image>; and beside it\n"
        f"  CIFAR-{count}-C/{{labels,<corruption>}}.npy, or cifar{count}_c/<corruption>/<1-5>/<class>/<image>"
    )


def _holds_batches(folder: Path, classes: int) -> bool:
    return classes in _BATCHES and (folder / _BATCHES[classes]["train"][0]).is_file()


def _holds_splits(folder: Path) -> bool:
    return (folder / "train").is_dir() and (folder / "test").is_dir()


def _present(folder: Path) -> list[str]:
    return [name for name in (*STANDARD, *EXTRA) if (folder / f"{name}.npy").is_file() or (folder / name).is_dir()]


def _read_clean(folder: Path, split: str, classes: list[str]) -> tuple[Images, Indices]:
    if not _holds_batches(folder, len(classes)):
        return _read_class_folders(folder, [folder / split], classes)[:2]
    batches = [_read_batch(folder / name, len(classes)) for name in _BATCHES[len(classes)][split]]
    rows, labels = (np.concatenate(column) for column in zip(*batches, strict=True))
    order = np.argsort(labels, kind="stable")  # as image folders are, so that both give the same run
    pixels = rows.reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)
    return ImageArray(np.ascontiguousarray(pixels[order]), order), labels[order]


def _read_corrupted(folder: Path, name: str, classes: list[str]) -> tuple[Images, Indices, Indices]:
    if (folder / f"{name}.npy").is_file():
        return _read_corrupted_array(folder / f"{name}.npy", len(classes))
    severities = [folder / name / str(severity) for severity in SEVERITIES]
    images, labels, places = _read_class_folders(folder, severities, classes)
    return images, labels, np.array(SEVERITIES)[places]


def _generated(name: str, clean: Images, labels: Indices) -> tuple[Images, Indices, Indices]:
    rows, severities = np.tile(np.arange(len(labels)), len(SEVERITIES)), np.repeat(SEVERITIES, len(labels))
    return Corrupted(clean, name, rows, severities), labels[rows], severities


def _target(
    name: str, images: Images, labels: Indices, severities: Indices, classes: list[str], per_severity: int | None
) -> Domain:
    test = np.arange(len(labels))
    if per_severity:
        # Other images for each corruption and severity, so that their mean still covers the test set.
        seeds = {severity: zlib.crc32(f"{name} {severity}".encode()) for severity in SEVERITIES}
        subsets = [stratified_subset(test[severities == s], labels, per_severity, seed) for s, seed in seeds.items()]
        test = np.concatenate(subsets)
    none = test[:0]
    domain = Domain(name, images, tuple(classes), labels, none, none, test, True, severities, extra=name in EXTRA)
    return domain.without_unused()


def _read_class_folders(root: Path, folders: Sequence[Path], classes: list[str]) -> tuple[Images, Indices, Indices]:
    """The images of `folders`, their labels, and which of the folders each is from."""
    files, labels, places = [], [], []
    for place, folder in enumerate(folders):
        for label, child in enumerate(_in_label_order(folder, classes)):
            prefix, names = child.relative_to(root).as_posix(), sorted(walk_images(child), key=file_order)
            files += [f"{prefix}/{name}" for name in names]
            labels += [label] * len(names)
            places += [place] * len(names)
    return ImageFiles(root, files), np.array(labels), np.array(places)


def _read_corrupted_array(path: Path, classes: int) -> tuple[Images, Indices, Indices]:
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

    _ALLOWED = (
        ("numpy", "ndarray"),
        ("numpy", "dtype"),
        ("numpy._core.multiarray", "_reconstruct"),
        ("numpy._core.numeric", "_frombuffer"),
        ("_codecs", "encode"),  # how Python 3 writes bytes in the old protocols
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


@dataclass(frozen=True)
class Corrupted(Images):
    """Generated: each image depends on its source, corruption and severity alone, whichever others are made."""

    clean: Images
    corruption: str
    rows: Indices
    severities: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def name(self, index: int) -> str:
        return f"{self.corruption}/{self.severities[index]}/{self.clean.name(self.rows[index])}"

    def open(self, index: int) -> Image.Image:
        row, severity = int(self.rows[index]), int(self.severities[index])
        pixels = np.array(self.clean.open(row).resize((32, 32), Image.Resampling.BILINEAR))
        seed = zlib.crc32(f"{self.corruption} {severity} {row}".encode())
        library = _library()
        takes_seed = "seed" in inspect.signature(library.corruption_dict[self.corruption]).parameters
        with _GLOBAL_GENERATOR, np.errstate(invalid="raise" if self.corruption == "spatter" else "warn"):
            np.random.seed(seed)
            try:
                corrupted = library.corrupt(pixels, severity, self.corruption, **({"seed": seed} if takes_seed else {}))
            except FloatingPointError:
                # No drop hit so small an image. The library then divides 0 by 0, and would turn it black.
                corrupted = pixels
        return Image.fromarray(corrupted)

    def take(self, indices: Indices) -> "Corrupted":
        return replace(self, rows=self.rows[indices], severities=self.severities[indices])

    def content_hash(self, cache_dir: Path) -> str:
        made_from = [self.clean.content_hash(cache_dir), self.rows.tolist(), self.severities.tolist()]
        # Under the plain name, caches and scores may hold the library's black images.
        name = "spatter without black images" if self.corruption == "spatter" else self.corruption
        return hash_value([library_version(), name, *made_from])


@cache
def library_version() -> str:
    try:
        return metadata.version(_DISTRIBUTION)
    except metadata.PackageNotFoundError:
        raise UserError(f"dataset.corruptions=generated needs a library. Run: pip install {_DISTRIBUTION}") from None


@cache
def _library() -> Any:
    try:
        import imagecorruptions
    except ImportError as error:
        raise UserError(
            f"Generating corruptions needs OpenCV, which failed to load ({error}). On a server, install "
            "the system packages libgl1 and libglib2.0-0, or replace opencv-python with opencv-python-headless."
        ) from None
    return imagecorruptions
