"""Published datasets of class folders, in Dassl's layouts and DomainBed's."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dgbench.common.errors import UserError, caution, listing
from dgbench.data.decoder import SUFFIXES
from dgbench.data.names import name_key
from dgbench.data.readers.class_folders import FolderOptions, Sample, domain_from_samples, scan_domain
from dgbench.data.readers.files import file_order, locate_domains, read_text, subfolders
from dgbench.data.table import Request, SampleTable

log = logging.getLogger(__name__)


_SUFFIX = f"(?:{'|'.join(map(re.escape, SUFFIXES))})"
_LINE = re.compile(
    rf"""["']?(?P<path>.+{_SUFFIX})["']?"""
    r"""(?:[\s,;|]+["']?(?P<label>\d+)(?:\.0+)?["']?(?:[\t,;|].*)?)?"""  # a spreadsheet may add columns
    r"[\s,;|]*",
    re.IGNORECASE,
)
#: What joining two lists gives when the first has no final line end.
_TWO_ENTRIES = re.compile(rf"{_SUFFIX}[\s,;]+\d.*{_SUFFIX}", re.IGNORECASE)


def read(
    request: Request,
    folders: Sequence[str],
    domains: Mapping[str, Sequence[str]],
    lists: Mapping[str, str] | None = None,
    exclude: Sequence[str] = (),
    encoding: str | None = None,
) -> SampleTable:
    """`folders` are the dataset's usual names, and `lists` the file name pattern of each split's list."""
    root, found = locate_domains(request, folders, domains, below="<class>/<image>")
    excluded = {name_key(file) for file in exclude}
    result = []
    for name, folder in found.items():
        samples = scan_domain(root, folder, FolderOptions(encoding=encoding, published=True))
        files = _find_lists(root, name, lists) if lists else {}
        if files:
            samples = apply_lists(samples, files, folder.name, encoding)
        elif lists:
            log.warning(
                "%s has no split lists beside its images, so a fixed tenth of each class validates. "
                "The split is recorded as unofficial.",
                request.name,
            )
        kept = [sample for sample in samples if not excluded or name_key(sample.file) not in excluded]
        result.append(domain_from_samples(name, root, kept))
    return SampleTable(tuple(result))


def _find_lists(root: Path, domain: str, patterns: Mapping[str, str]) -> dict[str, Path]:
    names = {split: pattern.format(domain=domain) for split, pattern in patterns.items()}
    places = [
        child for folder in (root, root.parent) for child in subfolders(folder) if name_key(child.name) == "splits"
    ]
    for place in (*places, root):
        present = {name_key(file.name): file for file in place.iterdir()}
        files = {split: present[name_key(name)] for split, name in names.items() if name_key(name) in present}
        if len(files) == len(names):
            return files
        if files:
            absent = listing(name for split, name in names.items() if split not in files)
            raise UserError(f"{place} lacks {absent}. Restore it, or remove all the lists to use an unofficial split.")
    return {}


def apply_lists(
    samples: Sequence[Sample], lists: Mapping[str, Path], domain_folder: str, encoding: str | None = None
) -> list[Sample]:
    """The samples that `lists` (split → file of `<domain>/<class>/<image> <label>` lines) name, with their splits."""
    # The exact name goes first, since two files may differ in letter case alone.
    exact = {(name_key(sample.class_name), sample.name): sample for sample in samples}
    alike = {_key(sample.class_name, sample.name): sample for sample in samples}
    splits: dict[Sample, set[str]] = defaultdict(set)
    for split, path in lists.items():
        entries = _read_list(path, domain_folder, encoding)
        _check_labels(path, entries)
        for _, class_name, name, _ in entries:
            sample = exact.get((name_key(class_name), name))
            if sample is None:
                absent = Sample(f"{domain_folder}/{class_name}/{name}", class_name, name)  # reported as unreadable
                sample = alike.setdefault(_key(class_name, name), absent)
            splits[sample].add(split)
    if both := [sample.file for sample, named in splits.items() if {"train", "val"} <= named]:
        raise UserError(f"{lists['train']} and {lists['val'].name} both list {listing(both)}. Restore the lists.")
    if unlisted := [sample.file for sample in samples if sample not in splits]:
        caution(f"Left out, since no split list names them: {listing(sorted(unlisted), limit=3)}. List or remove them.")
    return [replace(sample, splits=named) for sample, named in splits.items()]


def _key(class_name: str, name: str) -> tuple[str, str]:
    return name_key(class_name), f"{file_order(name)[0]}.{name.rpartition('.')[2].lower()}"


def _read_list(path: Path, domain_folder: str, encoding: str | None) -> list[tuple[int, str, str, int | None]]:
    """Line number, class folder, file name and label of each entry."""
    entries = []
    # A line that names the domain's folder but no image was cut short, and is no heading.
    looks_listed = re.compile(rf"{_SUFFIX}|{re.escape(domain_folder)}[/\\]", re.IGNORECASE)
    for number, line in enumerate(read_text(path, encoding).split("\n"), start=1):
        line = line.strip()
        if line.startswith("#") or not looks_listed.search(line):
            continue  # blank, a comment or a heading
        match = _LINE.fullmatch(line)
        parts = re.split(r"[/\\]+", match["path"]) if match else []
        if match is None or len(parts) < 2 or _TWO_ENTRIES.search(line):
            raise UserError(
                f"{path}, line {number}: expected `<domain>/<class>/<image> <label>`, found {line[:80]!r}. "
                "Correct the line, or restore the list."
            )
        # Domains reuse file names, so another domain's list would otherwise seem to fit.
        if len(parts) > 2 and parts[-3].strip(".") and not name_key(parts[-3]).endswith(name_key(domain_folder)):
            raise UserError(
                f"{path}, line {number}: {match['path']} is not in the folder {domain_folder}. "
                "Remove the line, or restore the list."
            )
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
