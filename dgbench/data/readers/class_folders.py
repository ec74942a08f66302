"""One domain from `<class>/<image>` folders, with or without `train`, `val` and `test` above them."""

import glob
import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from dgbench.common.errors import UserError, caution
from dgbench.data.images import ImageFiles, Indices
from dgbench.data.names import Lookalikes, class_key, name_key, one_spelling_each, readable, siblings
from dgbench.data.readers.files import decode, file_order, image_folders, loose_images, walk_images
from dgbench.data.table import Domain, make_domain

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trn", "trainset", "trainingset"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "crossval", "dev", "devel", "development"], "val"),
    **dict.fromkeys(["valset", "validset", "validationset", "devset"], "val"),
    **dict.fromkeys(["test", "testing", "tst", "testset"], "test"),
}


@dataclass(frozen=True, slots=True)
class Sample:
    #: Relative to the dataset's root.
    file: str
    class_name: str
    #: The path below the class folder, which is the same in every layout.
    name: str
    splits: Collection[str] = ()


@dataclass(frozen=True)
class FolderOptions:
    """The `dataset` keys that bear on a tree."""

    ignore: Sequence[str] = ()
    encoding: str | None = None
    #: From `split_names`.
    splits: Mapping[str, str] = field(default_factory=lambda: SPLIT_NAMES)
    #: What lies outside a published dataset's layout is no part of it. In a user's own, it may be meant.
    published: bool = False

    def name(self, folder: Path) -> str:
        """As text, also where a Windows archive left bytes that are not UTF-8."""
        raw, name = os.fsencode(folder.name), readable(folder.name)
        return name if name.encode() == raw else decode(raw, self.encoding, f"The folder name {name}")

    def stray(self, problem: str, cure: str, pattern: str) -> None:
        """For images that the layout gives no class or split."""
        if not self.published:
            ignored = ",".join(f'"{each}"' for each in (*self.ignore, readable(pattern)) if not each.startswith("/"))
            raise UserError(f"{problem}. {cure}, or leave that out: {shlex.quote(f'dataset.ignore=[{ignored}]')}")
        caution(f"{problem}. That is no part of the published dataset, and is left out.")


def split_names(own: Mapping[Literal["train", "val", "test"], Sequence[str]] | None) -> dict[str, str]:
    """The split that each `name_key` stands for. `own` is `dataset.splits`, which adds to the usual words."""
    names: dict[str, str] = {}
    for split, words in (own or {}).items():
        for word in words:
            if names.setdefault(name_key(word), split) != split:
                raise UserError(f"dataset.splits gives {word} to both {names[name_key(word)]} and {split}. Keep one.")
    return SPLIT_NAMES | names


def short_name(path: Path) -> str:
    """Enough to find it, in a note that is printed under a table."""
    return f"{path.parent.name}/{path.name}"


def split_folders(folder: Path, options: FolderOptions) -> dict[Path, str]:
    """The `train`, `val` and `test` subfolders. None, if those names are more likely classes."""
    children = image_folders(folder, options.ignore)
    splits = {child: split for child in children if (split := options.splits.get(name_key(child.name)))}
    if 2 * len(splits) < len(children) or not any(image_folders(each, options.ignore) for each in splits):
        return {}
    for other in sorted(set(children) - set(splits)):
        cure = f"Say which it is, as in {shlex.quote(f'dataset.splits.test={other.name}')}"
        options.stray(f"{short_name(other)} is not a train, val or test folder", cure, glob.escape(short_name(other)))
    return splits


def scan_domain(root: Path, folder: Path, options: FolderOptions) -> list[Sample]:
    if splits := split_folders(folder, options):
        return [sample for child, split in splits.items() for sample in scan_classes(root, child, (split,), options)]
    return scan_classes(root, folder, (), options)


def scan_classes(root: Path, folder: Path, splits: tuple[str, ...], options: FolderOptions) -> list[Sample]:
    class_folders, loose = image_folders(folder, options.ignore), loose_images(folder, options.ignore)
    if loose and splits == ("test",) and not class_folders:  # as in a competition
        caution(f"The {len(loose):,} images in {short_name(folder)} have no labels, and so cannot be scored.")
    elif loose:
        problem = f"{short_name(folder)} has {len(loose):,} images that are in no class folder, such as {loose[0]}"
        options.stray(problem, "Move them into one", f"{glob.escape(folder.name)}/*{Path(loose[0]).suffix or loose[0]}")
    samples = []
    for class_folder in class_folders:
        prefix, class_name = class_folder.relative_to(root).as_posix(), options.name(class_folder)
        names = walk_images(class_folder, options.ignore)
        samples += [Sample(f"{prefix}/{name}", class_name, name, splits) for name in names]
    return samples


def domain_from_samples(
    name: str, root: Path, samples: Sequence[Sample], lookalikes: Lookalikes | None = None
) -> Domain:
    if not samples:
        raise UserError(f"The domain {name} under {root} has no images in class folders: <domain>/<class>/<image>.")
    by_split, in_folders = defaultdict(set), set()
    for sample in samples:
        by_split[frozenset(sample.splits)].add(sample.class_name)
        if f"/{sample.class_name}/" in f"/{sample.file}":
            in_folders.add(sample.class_name)
    spelt = one_spelling_each(name, list(by_split.values()), in_folders, lookalikes)
    exact = siblings(spelt.values())
    order = {written: class_key(each, exact) for written, each in spelt.items()}
    samples = sorted(samples, key=lambda s: (order[s.class_name], file_order(s.name), s.file))

    def members(split: str) -> Indices | None:
        indices = np.flatnonzero([split in sample.splits for sample in samples])
        return indices if len(indices) else None

    images = ImageFiles(root, [sample.file for sample in samples])
    class_names = [spelt[sample.class_name] for sample in samples]
    return make_domain(name, images, class_names, members("train"), members("val"), members("test"))
