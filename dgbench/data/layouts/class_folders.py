"""One domain from `<class>/<image>` folders, with or without `train`, `val` and `test` above them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgbench.cautions import caution
from dgbench.data.images.sources import ImageFiles, Indices
from dgbench.data.layouts.tree import file_order, image_folders, loose_images, short_name, walk_images
from dgbench.data.names import name_key, readable
from dgbench.data.table import Domain, make_domain
from dgbench.errors import UserError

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
        caution(
            f"{short_name(other)} is not a train, val or test folder, and is left out. To use it, move it into one."
        )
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
        caution(
            f"Left out, as they are in no class folder: {len(loose)} images in {short_name(folder)}, such as "
            f"{loose[0]}. Move them into one."
        )
    samples = []
    for class_folder in image_folders(folder):
        prefix, class_name = class_folder.relative_to(root).as_posix(), readable(class_folder.name)
        samples += [Sample(f"{prefix}/{name}", class_name, name, splits) for name in walk_images(class_folder)]
    return samples
