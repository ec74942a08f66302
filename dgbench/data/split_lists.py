"""Official splits given as lists of `<domain>/<class>/<image> <label>` lines."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dgbench.data.class_folders import Sample
from dgbench.data.decode import SUFFIXES
from dgbench.data.names import name_key
from dgbench.data.text import read_text
from dgbench.data.tree import file_order
from dgbench.errors import UserError, listing

log = logging.getLogger(__name__)

_LINE = re.compile(r"""["']?(?P<path>.+?\.\w+)["']?(?:[\s,;]+["']?(?P<label>\d+)(?:\.0+)?["']?)?[\s,;]*""")

Key = tuple[str, str]


def apply_lists(samples: Sequence[Sample], lists: Mapping[str, Path], domain_folder: str) -> list[Sample]:
    """The samples that `lists` (split → file) name, each with its splits. Labels come from the folders."""
    by_key = {_key(sample.class_name, sample.name): sample for sample in samples}
    splits: dict[Key, set[str]] = defaultdict(set)
    for split, path in lists.items():
        entries = _read_list(path)
        _check_labels(path, entries)
        for _, class_name, name, _ in entries:
            key = _key(class_name, name)
            # A listed file that is absent is reported with the unreadable ones.
            by_key.setdefault(key, Sample(f"{domain_folder}/{class_name}/{name}", class_name, name))
            splits[key].add(split)
    if both := [by_key[key].file for key, named in splits.items() if {"train", "val"} <= named]:
        raise UserError(f"{lists['train']} and {lists['val'].name} both list {listing(both)}. Restore the lists.")
    if unlisted := [sample.file for key, sample in by_key.items() if key not in splits]:
        log.warning("Left out, since no split list names them: %s.", listing(sorted(unlisted), limit=3))
    return [replace(by_key[key], splits=named) for key, named in splits.items()]


def _key(class_name: str, name: str) -> Key:
    return name_key(class_name), f"{file_order(name)[0]}.{name.rpartition('.')[2].lower()}"


def _read_list(path: Path) -> list[tuple[int, str, str, int | None]]:
    """Line number, class folder, file name and label of each entry."""
    entries = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        line = line.strip()
        if line.startswith("#") or not any(suffix in line.lower() for suffix in SUFFIXES):
            continue  # blank, a comment or a heading
        match = _LINE.fullmatch(line)
        parts = re.split(r"[/\\]+", match["path"]) if match else []
        if match is None or len(parts) < 2:
            raise UserError(f"{path}, line {number}: expected `<domain>/<class>/<image> <label>`, found {line[:80]!r}.")
        entries.append((number, parts[-2], parts[-1], int(match["label"]) if match["label"] else None))
    if not entries:
        raise UserError(f"{path} lists no images. Restore it, or remove all the lists to use an unofficial split.")
    return entries


def _check_labels(path: Path, entries: Sequence[tuple[int, str, str, int | None]]) -> None:
    """Labels may start at 0 or 1, but each class folder must have one label of its own."""
    votes = Counter((name_key(class_name), label) for _, class_name, _, label in entries if label is not None)
    usual: dict[str, int] = {}
    for (class_key, label), _ in votes.most_common():
        if class_key not in usual and label not in usual.values():
            usual[class_key] = label
    for number, class_name, name, listed in entries:
        if listed is not None and usual.get(name_key(class_name)) != listed:
            raise UserError(
                f"{path}, line {number}: {name} lies in the folder {class_name}, but its label {listed} "
                "is not that folder's. Correct the label or move the image."
            )
