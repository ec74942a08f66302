"""One domain from `<class>/<image>` folders, with or without `train`, `val` and `test` above them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgbench.data.images.sources import ImageFiles, Indices
from dgbench.data.layouts.tree import file_order, image_folders, loose_images, walk_images
from dgbench.data.names import name_key, readable
from dgbench.data.table import Domain, make_domain
from dgbench.errors import UserError

log = logging.getLogger(__name__)

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "crossval", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Sample:
    #: Relative to the dataset's root.
    file: str
    class_name: str
    #: The path below the class folder, which is the same in every layout.
    name: str
    splits: Collection[str] = ()


def split_folders(folder: Path) -> dict[Path, str]:
    """The `train`, `val` and `test` subfolders. None, if those names are more likely classes."""
    children = image_folders(folder)
    splits = {child: SPLIT_NAMES[name_key(child.name)] for child in children if name_key(child.name) in SPLIT_NAMES}
    if 2 * len(splits) < len(children) or not any(map(image_folders, splits)):
        return {}
    for other in sorted(set(children) - set(splits)):
        log.warning("%s is not a train, val or test folder, and is left out.", other)
    return splits


def scan_domain(root: Path, folder: Path) -> list[Sample]:
    if splits := split_folders(folder):
        return [sample for child, split in splits.items() for sample in scan_classes(root, child, (split,))]
    return scan_classes(root, folder, ())


def domain_from_samples(name: str, root: Path, samples: Sequence[Sample]) -> Domain:
    if not samples:
        raise UserError(f"The domain {name} under {root} has no images in class folders: <domain>/<class>/<image>.")
    samples = sorted(samples, key=lambda s: (name_key(s.class_name), file_order(s.name), s.file))

    def members(split: str) -> Indices | None:
        indices = np.flatnonzero([split in sample.splits for sample in samples])
        return indices if len(indices) else None

    images = ImageFiles(root, [sample.file for sample in samples])
    class_names = [sample.class_name for sample in samples]
    return make_domain(name, images, class_names, members("train"), members("val"), members("test"))


def scan_classes(root: Path, folder: Path, splits: tuple[str, ...]) -> list[Sample]:
    if loose := loose_images(folder):
        log.warning(
            "Left out, as they are in no class folder: %d images in %s, such as %s.", len(loose), folder, loose[0]
        )
    samples = []
    first_spelling: dict[str, Path] = {}
    for class_folder in image_folders(folder):
        prefix, class_name = class_folder.relative_to(root).as_posix(), readable(class_folder.name)
        twin = first_spelling.setdefault(name_key(class_name), class_folder)
        if twin != class_folder:
            log.warning("%s and %s are read as one class. If they are two, rename one.", twin, class_name)
        samples += [Sample(f"{prefix}/{name}", class_name, name, splits) for name in walk_images(class_folder)]
    return samples
