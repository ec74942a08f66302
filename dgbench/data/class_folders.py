"""One domain from `<class>/<image>` folders, with or without `train`, `val` and `test` above them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgbench.data.images import ImageFiles, Indices
from dgbench.data.names import name_key
from dgbench.data.table import Domain, make_domain
from dgbench.data.tree import file_order, image_folders, loose_images, walk_images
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


def scan_domain(root: Path, folder: Path) -> list[Sample]:
    children = image_folders(folder)
    splits = {child: SPLIT_NAMES[name_key(child.name)] for child in children if name_key(child.name) in SPLIT_NAMES}
    # "train" may also be a class, whose folder holds images and no class folders.
    if not (splits and all(image_folders(child) for child in splits)):
        return _scan_classes(root, folder, ())
    for other in set(children) - set(splits):
        log.warning("%s is not a train, val or test folder, and is left out.", other)
    return [sample for child, split in splits.items() for sample in _scan_classes(root, child, (split,))]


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


def _scan_classes(root: Path, folder: Path, splits: tuple[str, ...]) -> list[Sample]:
    classes = image_folders(folder)
    if classes and (loose := loose_images(folder)):
        log.warning(
            "%d images in %s, such as %s, are in no class folder and are left out.",
            len(loose),
            folder,
            loose[0],
        )
    samples = []
    for class_folder in classes:
        prefix = class_folder.relative_to(root).as_posix()
        samples += [Sample(f"{prefix}/{name}", class_folder.name, name, splits) for name in walk_images(class_folder)]
    return samples
