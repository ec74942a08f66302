"""A user's own images, listed in a table with a `path`, a `label` and a `domain` each."""

import logging
import os
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dgbench.cautions import caution
from dgbench.data.layouts.class_folders import SPLIT_NAMES, Sample, domain_from_samples
from dgbench.data.layouts.csv_table import read_csv
from dgbench.data.layouts.text_table import Columns, TextTable
from dgbench.data.layouts.typed_tables import read_parquet, read_workbook
from dgbench.data.lookalikes import warn_of_lookalikes
from dgbench.data.names import match_names, name_key
from dgbench.data.splits.groups import group_number, validate_by_name
from dgbench.data.table import Domain, Request, SampleTable
from dgbench.errors import UserError, listing

log = logging.getLogger(__name__)

_COLUMNS = Columns(
    required=("path", "label", "domain"),
    optional=("split", "group"),
    synonyms={
        "path": ("file_path", "image_path", "file", "file_name", "image"),
        "label": ("labels", "class", "class_name"),
        "domain": ("domains",),
        "split": ("splits",),
        "group": ("groups", "group_id"),
    },
)
#: Titles of columns whose images are alike, and so must stay on one side of a split.
_LIKE_A_GROUP = re.compile(
    r"(patient|subject|participant|person|case|study|slide|lesion|video|animal)(id|no|number)?|pid"
)

#: `dataset.columns`.
OwnTitles = Mapping[Literal["path", "label", "domain", "split", "group"], str]


@dataclass(frozen=True, slots=True)
class _Row:
    line: int
    #: Relative to the manifest's folder, or absolute.
    file: str
    label: str
    domain: str
    #: These two may be empty.
    split: str
    group: str


def read_manifest(
    path: Path, request: Request, own_titles: OwnTitles | None = None, encoding: str | None = None
) -> SampleTable:
    columns = _columns(own_titles)
    return _read_table(_open(path, columns, encoding), columns, path.parent, request)


def is_manifest(path: Path) -> bool:
    """By its name, where a file may also be an image."""
    return path.suffix.lower() in (".csv", ".tsv", ".txt", ".jsonl", ".xlsx", ".xlsm", ".parquet", ".pq")


def listed_images(path: Path, title: str | None = None, encoding: str | None = None) -> list[str]:
    """A manifest's images in its own order, each once, absolute or relative to its folder. It needs no labels."""
    columns = replace(_columns({"path": title} if title else None), required=("path",), optional=())
    rows = _open(path, columns, encoding).rows(columns)
    return list(dict.fromkeys(_file(path.parent, cell) for _, (cell,) in rows))


def _open(path: Path, columns: Columns, encoding: str | None) -> TextTable:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return read_workbook(path, columns)
    if path.suffix.lower() in (".parquet", ".pq"):
        return read_parquet(path)
    return read_csv(path, columns, encoding)


def read_frame(cells: pd.DataFrame, root: Path, request: Request, own_titles: OwnTitles | None = None) -> SampleTable:
    """A manifest in memory. Every cell is text, an empty one "", and relative paths start at `root`."""
    return _read_table(TextTable(cells, "The DataFrame"), _columns(own_titles), root, request)


def _columns(own_titles: OwnTitles | None) -> Columns:
    return replace(_COLUMNS, own_titles={str(name): title for name, title in (own_titles or {}).items()})


def _read_table(table: TextTable, columns: Columns, root: Path, request: Request) -> SampleTable:
    rows = _read_rows(table, columns, root)
    _report_unused(table, columns)
    warn_of_lookalikes("class", (row.label for row in rows.values()))
    warn_of_lookalikes("domain", (row.domain for row in rows.values()))
    warn_of_lookalikes("group", (row.group for row in rows.values()))
    spellings = defaultdict(list)
    for row in rows.values():
        spellings[name_key(row.domain)].append(row)
    members = {min(row.domain for row in same): same for _, same in sorted(spellings.items())}
    if len(members) < 2 and request.trains:
        raise UserError(
            f"{table.name} names only the domain {listing(members)}, and one must be held out. Add another."
        )
    wanted = match_names(request.domains or members, members, "dataset.domains")
    domains = [_domain(table, root, name, members[name]) for name in wanted]
    _check_groups(table, domains, rows)
    return SampleTable(tuple(domains))


def _report_unused(table: TextTable, columns: Columns) -> None:
    unused = table.unused(columns)
    like_a_group = [title for title in unused if _LIKE_A_GROUP.fullmatch(name_key(title))]
    if like_a_group and "group" not in columns.places(table.header):
        caution(
            f"The column {like_a_group[0]} is not used, so images that share its value can both train and validate. "
            f"To keep them together, add {shlex.quote(f'dataset.columns.group={like_a_group[0]}')}."
        )
    elif unused:
        log.info("%s: not using the column %s. Only split and group are optional.", table.name, listing(unused))


def _read_rows(table: TextTable, columns: Columns, root: Path) -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    repeats = 0
    for line, (path, label, domain, split, group) in table.rows(columns):
        if split and name_key(split) not in SPLIT_NAMES:
            raise table.error(line, f"split is {split!r}. Change it to train, val or test.")
        row = _Row(line, _file(root, path), label, domain, SPLIT_NAMES.get(name_key(split), ""), group)
        if row.file not in rows:
            rows[row.file] = row
            continue
        first = rows[row.file]
        repeats += 1
        for column in ("label", "domain", "split", "group"):
            here, there = getattr(row, column), getattr(first, column)
            if name_key(here) != name_key(there):
                raise table.error(
                    line,
                    f"{path} has the {column} {here!r}, but {there!r} on {table.place(first.line)}. Remove one row.",
                )
    if repeats:
        caution(f"The manifest repeats {repeats} of its rows. Each image is used once, so remove the repeats.")
    if not any((root / file).is_file() for file in rows):
        first = next(iter(rows.values()))
        raise table.error(
            first.line,
            f"there is no file {root / first.file}, nor any other that is listed. "
            "Make the paths absolute, or relative to the manifest's folder.",
        )
    return rows


def _file(root: Path, path: str) -> str:
    """One spelling per file. `..` stays, since it may follow a symbolic link."""
    if path.startswith(("~/", "~\\")):
        path = f"{Path.home()}{path[1:]}"
    path = path.replace("\\", "/")
    # A doubled slash at the start names a network share.
    path = re.sub(r"(?<=.)/(?:\.?/)+", "/", path).removeprefix("./").removeprefix(f"{root.as_posix()}/")
    if path.isascii():
        return path
    # No matter of encoding, so the disk decides: macOS stores an accent apart from its letter, and editors join them.
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    on_disk = [os.fsdecode(form.encode()) for form in forms]  # names are UTF-8, whatever the locale
    return next((form for form in on_disk if os.access(root / form, os.F_OK)), on_disk[0])


def _domain(table: TextTable, root: Path, name: str, rows: Sequence[_Row]) -> Domain:
    unsplit = [row for row in rows if not row.split]
    if 0 < len(unsplit) < len(rows):
        raise table.error(
            unsplit[0].line,
            f"{unsplit[0].file} has no split, though other images of {name} do. Give it train, val or test.",
        )
    samples = [Sample(row.file, row.label, _below_class(row), (row.split,) if row.split else ()) for row in rows]
    domain = domain_from_samples(name, root, samples)
    groups = {row.file: name_key(row.group) for row in rows if row.group}
    if not groups:
        return domain
    if ungrouped := [table.place(row.line) for row in rows if not row.group]:
        caution(
            f"The manifest has no group on {listing(ungrouped)}, so each such image is a group by itself. Fill it in."
        )
    own = (groups.get(domain.images.name(index)) for index in range(len(domain.labels)))
    domain = replace(domain, groups=np.array([group_number(group) if group else 0 for group in own]))
    pool = np.union1d(domain.train, domain.val)
    if domain.official_split or not len(pool):
        return domain
    files = map(domain.images.name, pool.tolist())
    # An image without a group is named by its place, which stays when the dataset moves.
    names = [groups.get(file, f"image {place}") for place, file in enumerate(files)]
    held = validate_by_name(names, domain.labels[pool])
    if not held.any():
        caution(f"The domain {name} has too few groups to spare one, so none of its images validate. Add groups.")
    return replace(domain, train=pool[~held], val=pool[held])


def _below_class(row: _Row) -> str:
    """What a folder tree would sort the image by, so that the manifest of a tree gives the tree's splits."""
    *folders, name = row.file.split("/")
    keys = [name_key(folder) for folder in folders]
    label, parents = name_key(row.label), (name_key(row.domain), *SPLIT_NAMES)
    for place in reversed(range(len(keys))):
        if keys[place] == label and (place == 0 or keys[place - 1] in parents):
            return "/".join([*folders[place + 1 :], name])
    return name


def _check_groups(table: TextTable, domains: Sequence[Domain], rows: dict[str, _Row]) -> None:
    used = {name_key(domain.name) for domain in domains}
    grouped = [row for row in rows.values() if row.group and name_key(row.domain) in used]
    training = {name_key(row.group): row for row in reversed(grouped) if row.split == "train"}
    for val in grouped:
        train = training.get(name_key(val.group))
        if val.split == "val" and train is not None:
            raise table.error(
                val.line,
                f"the group {val.group!r} validates here ({val.domain}), but trains on {table.place(train.line)} "
                f"({train.domain}). Give all its rows the same split.",
            )

    homes = defaultdict(set)
    for row in grouped:
        homes[name_key(row.group)].add(name_key(row.domain))
    if shared := sorted({row.group for row in grouped if len(homes[name_key(row.group)]) > 1}):
        log.warning(
            "%s: the group %s lies in several domains, so training can see a group of the held-out domain. "
            "If these only share a name, put the domain's name in front of it.",
            table.name,
            listing(shared),
        )
