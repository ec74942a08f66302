"""CIFAR-10-C and CIFAR-100-C: the clean training set is the source, and each corruption a target."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from dgbench.common.settings import Count
from dgbench.data.images.corruptions import Corrupted, library_version
from dgbench.data.images.sources import Images, Indices
from dgbench.data.layouts import cifar_files
from dgbench.data.layouts.cifar_files import SEVERITIES
from dgbench.data.layouts.locate import MissingDataset, lacking_domains, missing, named_folders
from dgbench.data.layouts.tree import find_folder
from dgbench.data.names import match_names
from dgbench.data.splits.stratified import stratified_subset
from dgbench.data.table import Domain, Request, SampleTable, make_domain

CLEAN = "clean"
STANDARD = (
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression",
)  # fmt: skip
EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "saturate")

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
    clean = _find(request, count, lambda folder: cifar_files.holds_batches(folder, count) or _holds_splits(folder))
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
    arrays = _find(request, count, lambda folder: bool(_present(folder)) and (folder / "labels.npy").is_file())
    if found := arrays or _find(request, count, lambda folder: bool(_present(folder))):
        return found
    raise MissingDataset(
        f"The clean CIFAR-{count} is there, but not the corruptions of CIFAR-{count}-C. Expected:\n  {_tree(count)}\n"
        "Get them, or set dataset.corruptions=generated, whose scores do not compare with CIFAR-C's."
    )


def _find(request: Request, count: int, matches: Callable[[Path], bool]) -> Path | None:
    """The clean and the corrupted set lie side by side, and `dataset.path` may name either or their parent."""
    folders = [f"cifar{count}{ending}" for ending in ("c", "", "-batches-py", "-python")]
    if request.path is None:
        starts = named_folders(request.data_root, folders)
    else:
        path = request.path.expanduser().absolute()
        starts = [*named_folders(path, folders), path, *named_folders(path.parent, folders)] if path.is_dir() else []
    return next(filter(None, (find_folder(start, matches, depth=1) for start in starts)), None)


def _tree(count: int) -> str:
    batches = "cifar-10-batches-py" if count == 10 else f"cifar-{count}-python"
    return (
        f"{batches}/, or cifar{count}/{{train,test}}/<class>/<image>; and beside it\n"
        f"  CIFAR-{count}-C/{{labels,<corruption>}}.npy, or cifar{count}_c/<corruption>/<1-5>/<class>/<image>"
    )


def _holds_splits(folder: Path) -> bool:
    return (folder / "train").is_dir() and (folder / "test").is_dir()


def _present(folder: Path) -> list[str]:
    return [name for name in (*STANDARD, *EXTRA) if (folder / f"{name}.npy").is_file() or (folder / name).is_dir()]


def _read_clean(folder: Path, split: str, classes: list[str]) -> tuple[Images, Indices]:
    if cifar_files.holds_batches(folder, len(classes)):
        return cifar_files.read_batches(folder, split, len(classes))
    return cifar_files.read_class_folders(folder, [folder / split], classes)[:2]


def _read_corrupted(folder: Path, name: str, classes: list[str]) -> tuple[Images, Indices, Indices]:
    if (folder / f"{name}.npy").is_file():
        return cifar_files.read_corrupted_array(folder / f"{name}.npy", len(classes))
    severities = [folder / name / str(severity) for severity in SEVERITIES]
    images, labels, places = cifar_files.read_class_folders(folder, severities, classes)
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
