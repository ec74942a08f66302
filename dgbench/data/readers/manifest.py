"""A user's own images, listed in a table with a `path`, a `label` and a `domain` each."""

import logging
import os
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from dgbench.common.errors import UserError, caution, listing
from dgbench.common.settings import as_list
from dgbench.data.annotations import Cells
from dgbench.data.decoder import SUFFIXES, UNSUPPORTED
from dgbench.data.names import Lookalikes, check_siblings, name_key, numbers_alike, readable, spelling
from dgbench.data.readers import labels
from dgbench.data.readers.class_folders import SPLIT_NAMES, Sample, domain_from_samples, split_names
from dgbench.data.readers.files import loose_images, subfolders
from dgbench.data.readers.tables import (
    NO_COLUMN,
    NULL,
    Columns,
    TextTable,
    read_csv,
    read_json_lines,
    read_parquet,
    read_workbook,
)
from dgbench.data.splits import group_number, validate_by_name
from dgbench.data.table import Domain, Request, SampleTable

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_COLUMNS = Columns(
    required=("path", "label", "domain"),
    optional=("split", "group"),
    may_be_empty=("label", "domain"),
    synonyms={
        "path": ("file_path", "image_path", "file", "file_name", "image", "image_name", "image_id", "img_path", "id"),
        "label": ("labels", "class", "class_name"),
        "domain": ("domains",),
        "split": ("splits",),
        "group": ("groups", "group_id"),
    },
)
#: Titles of columns whose images are alike, and so must stay on one side of a split.
_LIKE_A_GROUP = re.compile(
    r"(patient|subject|participant|person|individual|donor|case|study|series|exam|slide|wsi|specimen|lesion|video"
    r"|clip|animal)(id|uid|instanceuid|no|nr|num|number|name|code|#)?|(pat|sub|subj|user|writer|seq|sequence)id|pid|mrn"
)
#: Bare names are looked for in so many levels of folders below the manifest.
_SEARCHED_LEVELS = 2
#: A group's number as a spreadsheet may show it.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'’\s]\d{3})+")

#: One or more values, of which Hydra may have made numbers.
Words = Annotated[Sequence[str], BeforeValidator(lambda value: [str(each) for each in as_list(value)])]
#: `dataset.columns`. Only `label` may have several titles, one for each class.
OwnTitles = Mapping[
    Literal["path", "label", "mask", "domain", "split", "group"],
    Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)] | Words,
]
#: `dataset.splits`.
OwnSplits = Mapping[Literal["train", "val", "test"], Words]


@dataclass(frozen=True)
class TableOptions:
    """The `dataset` keys that bear on a manifest; configs/dataset/folder.yaml explains them."""

    columns: OwnTitles | None = None
    splits: OwnSplits | None = None
    files: str | None = None
    missing: Sequence[str] | None = None
    labels_are_classes: bool = False
    lookalikes: Lookalikes | None = None
    encoding: str | None = None

    def sought_columns(self) -> Columns:
        titles = {str(name): title for name, title in (self.columns or {}).items() if isinstance(title, str)}
        if lists := [name for name in self.columns or {} if name not in titles and name != "label"]:
            raise UserError(f"dataset.columns.{lists[0]} has several titles. Give one.")
        if mask := titles.pop("mask", None):
            titles["label"] = mask
        return replace(_COLUMNS, own_titles=titles)


@dataclass(slots=True)
class _Row:
    table: TextTable = field(repr=False)
    line: int
    #: Relative to the dataset's folder, or absolute.
    file: str
    label: str
    domain: str
    #: These two may be empty.
    split: str
    group: str
    #: Under a task whose labels are no classes: its label columns' titles → their cells.
    cells: dict[str, str] | None = field(default=None, kw_only=True)

    @property
    def place(self) -> str:
        return self.table.place(self.line)

    def error(self, message: str) -> UserError:
        return self.table.error(self.line, message)


def is_manifest(path: Path) -> bool:
    """By its name, where a file may also be an image."""
    return path.suffix.lower() in (".csv", ".tsv", ".txt", ".jsonl", ".xlsx", ".xlsm", ".parquet", ".pq")


def open_table(path: Path, options: TableOptions) -> TextTable:
    suffix, columns = path.suffix.lower(), options.sought_columns()
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, columns)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, columns)
    if suffix == ".jsonl":
        return read_json_lines(path, options.encoding)
    return read_csv(path, columns, options.encoding)


def listed_images(
    path: Path, title: str | None = None, encoding: str | None = None, files: str | None = None
) -> list[str]:
    """A manifest's images in its own order, each once, absolute or relative to its folder. It needs no labels."""
    options = TableOptions({"path": title} if title else None, encoding=encoding)
    table, columns = open_table(path, options), options.sought_columns()
    table = table.without_notes(columns)
    present = [name for name in columns.may_be_empty if name in columns.places(table.header)]
    rows = table.rows(replace(columns, required=("path", *present), optional=()))
    cells = [(line, cell) for line, (cell, *_) in rows if present or not cell.startswith("# ")]
    return list(dict.fromkeys(_listed_files(table, cells, path.parent, files)))


def titles_that_fit(path: Path, titles: OwnTitles, encoding: str | None) -> OwnTitles:
    """Of another table's `dataset.columns`, those that this one has too."""
    if not titles:
        return {}
    header = set(map(name_key, open_table(path, TableOptions(encoding=encoding)).header))
    return {name: own for name, own in titles.items() if set(map(name_key, as_list(own))) <= header}


def describes_images(table: TextTable, options: TableOptions) -> bool:
    """Whether it tells more of the images than their folders could; one of captions does not."""
    columns = options.sought_columns()
    places = columns.places(table.header)
    return "path" in places and (len(places) > 1 or bool(_like_groups(table, columns)))


def read_tables(
    tables: Mapping[Path, TextTable], root: Path, request: Request, options: TableOptions, in_tree: bool = False
) -> SampleTable:
    """`tables` maps the folder at which each table's paths start, at or below `root`, to the table.

    With `in_tree` they are a folder's metadata, and the images' folders stand in for the columns that they lack.
    """
    rows = [row for folder, table in tables.items() for row in _rows(table, folder, root, request, options, in_tree)]
    where = listing(table.name for table in tables.values())
    rows = _without_missing(rows, "domain", options.missing)
    if not request.label_column:
        rows = _with_classes(rows, options, where, request.trains)
    elif len({tuple(row.cells or ()) for row in rows}) > 1:
        raise UserError(f"{where} spell the labels' columns in different ways. Give them the same titles.")
    splits = labels.read_splits(Counter(row.split for row in rows if row.split), split_names(options.splits), where)
    _join_numbers(rows, "domain", "domain", options.lookalikes)
    _join_numbers(rows, "group", "group", options.lookalikes)
    spellings = defaultdict(list)
    for row in _each_once(rows, splits):
        spellings[name_key(row.domain)].append(row)
    members = {min(row.domain for row in same): same for _, same in sorted(spellings.items())}
    wanted = request.wanted(members)
    domains = [_domain(root, name, members[name], options.lookalikes) for name in wanted]
    check_siblings([domain.classes for domain in domains])
    _check_groups([row for name in wanted for row in members[name]])
    return SampleTable(tuple(domains))


def _with_classes(rows: list[_Row], options: TableOptions, where: str, trains: bool) -> list[_Row]:
    """A class for each row that has one."""
    rows = _without_missing(rows, "label", options.missing)
    if not options.labels_are_classes:
        title = str((options.columns or {}).get("label", ""))
        labels.check_classes(Counter(row.label for row in rows), title, where, trains)
    _join_numbers(rows, "label", "class", options.lookalikes)
    return rows


def _join_numbers(rows: Sequence[_Row], column: str, kind: str, choice: Lookalikes | None) -> None:
    names = numbers_alike(kind, (getattr(row, column) for row in rows), choice)
    for row in rows:
        setattr(row, column, names[getattr(row, column)])


def _rows(
    table: TextTable, folder: Path, root: Path, request: Request, options: TableOptions, in_tree: bool
) -> list[_Row]:
    """One table's, with their cells as written, but for the path."""
    columns, given, cells_apart = options.sought_columns(), options.columns or {}, None
    table, titles = table.without_notes(columns), given.get("mask") or given.get("label", ())
    if request.label_column:
        columns = replace(columns, own_titles={k: v for k, v in (columns.own_titles or {}).items() if k != "label"})
        if "path" in columns.places(table.header):  # else that is the first thing to say
            unused = [title for title in table.unused(columns) if title not in _like_groups(table, columns)]
            table, cells_apart = labels.with_cells_apart(table, request.label_column, as_list(titles), unused)
    elif "mask" in given or (not titles and _lists_masks(table, columns)):
        raise UserError(f"{table.name} lists masks. To learn those, add task=segmentation.")
    else:
        table = _with_label_column(table, columns, titles)
    places, own = columns.places(table.header), columns.own_titles or {}
    one_domain = name_key(own.get("domain", "")) == NO_COLUMN
    if not (request.needs_domains or in_tree or "domain" in {*places, *own} or table.unused(columns)):
        one_domain = True
    lacking = [name for name in ("label", "domain") if name not in places and name not in own] if in_tree else []
    unread = [*lacking, *(["domain"] if one_domain else [])]
    required = [name for name in columns.required if name not in unread]
    read = replace(columns, required=required, optional=[*unread, *columns.optional])
    order = [[*read.required, *read.optional].index(name) for name in (*columns.required, *columns.optional)]
    rows = [_Row(table, line, *(cells[place] for place in order)) for line, cells in table.rows(read)]

    files = _listed_files(table, [(row.line, row.file) for row in rows], folder, options.files)
    prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
    for row, file in zip(rows, files, strict=True):
        row.file = file if file.startswith("/") else prefix + file
        row.domain = readable(root.name) if one_domain else row.domain
        row.split, row.group = ("" if _is_missing(cell, options) else cell for cell in (row.split, row.group))
        if _THOUSANDS.fullmatch(row.group):
            row.group = re.sub(r"\D", "", row.group)
    if cells_apart is not None:
        _add_cells(rows, cells_apart, folder if request.label_column == "mask" else None, prefix)
    _check_empty_groups(rows)
    if in_tree:
        _fill_from_folders(rows, lacking, prefix, split_names(options.splits), "split" not in {*places, *own})
    for name in lacking:
        if not all(getattr(row, name) for row in rows):
            raise table.error(table.header_line, f"there is no column {name}. {columns.cure(name)}")
    _check_unused(table, columns, request.needs_groups)
    return rows


def _lists_masks(table: TextTable, columns: Columns) -> bool:
    cells = [cell for title, own in table.cells.items() if "mask" in name_key(str(title)) for cell in own[:5]]
    return "label" not in columns.places(table.header) and any(cell.lower().endswith(SUFFIXES) for cell in cells)


def _add_cells(rows: Sequence[_Row], cells: "pd.DataFrame", folder: Path | None, prefix: str) -> None:
    """With a `folder` they are paths that start there, and are read as the images' are."""
    for row, own in zip(rows, cells.loc[[row.line for row in rows]].to_numpy().tolist(), strict=True):
        row.cells = dict(zip(cells.columns, own, strict=True))
    if folder is None:
        return
    title, listed = cells.columns[0], [(row.line, cells.iloc[:, 0][row.line]) for row in rows]
    if empty := next((row for row, (_, cell) in zip(rows, listed, strict=True) if labels.is_missing(cell)), None):
        raise empty.error(f"{empty.file} has no mask. Remove the row, or if it shows nothing, give it a black mask.")
    for row, file in zip(rows, _listed_files(rows[0].table, listed, folder, None), strict=True):
        row.cells = {title: file if file.startswith("/") else prefix + file}


def _with_label_column(table: TextTable, columns: Columns, titles: str | Sequence[str]) -> TextTable:
    """`titles` is `dataset.columns.label`."""
    places = columns.places(table.header)
    if isinstance(titles, str) or (not titles and ("label" in places or "path" not in places)):
        return table
    others = [title for title in table.unused(columns) if not _LIKE_A_GROUP.fullmatch(name_key(title))]
    return labels.with_one_label_column(table, titles, others)


def _is_missing(cell: str, options: TableOptions) -> bool:
    """For a split or a group, which are never called `unknown` or `-1` in earnest."""
    return labels.looks_missing(cell) or cell in (options.missing or ())


def _check_empty_groups(rows: Sequence[_Row]) -> None:
    """People often write a patient's name on the first of their rows alone."""
    groups = [row.group for row in rows if row.group]
    if rows[0].group and len(set(groups)) == len(groups) and (empty := next((r for r in rows if not r.group), None)):
        raise empty.error(
            'the group is missing, and may mean "as above", since no group is named twice. '
            "Fill it in, or do without groups: dataset.columns.group=none."
        )


def _fill_from_folders(
    rows: Sequence[_Row], lacking: Sequence[str], prefix: str, splits: Mapping[str, str], lacks_split: bool
) -> None:
    """Reads `<domain>/<class>/<image>`, with a split above either. `prefix` is the table's own folder."""
    table_folders = [name for name in prefix.split("/")[:-1] if name_key(name) not in splits]
    for row in rows:
        folders = [] if row.file.startswith("/") else readable(row.file).split("/")[:-1]
        above = folders[:-1] if "label" in lacking or name_key(row.label) in splits else folders
        if split := next((name for name in above[:2] if name_key(name) in splits), None):
            folders.remove(split)
            row.split = split if lacks_split else row.split
        if "label" in lacking and len(folders) > 1:
            row.label = folders[1]
        is_tree = len(folders) > 1 and name_key(folders[1]) == name_key(row.label)
        if "domain" in lacking and (table_folders or is_tree):
            row.domain = folders[0]


def _like_groups(table: TextTable, columns: Columns) -> list[str]:
    return [title for title in table.unused(columns) if _LIKE_A_GROUP.fullmatch(name_key(title))]


def _check_unused(table: TextTable, columns: Columns, needs_groups: bool) -> None:
    is_settled = "group" in {*columns.places(table.header), *(columns.own_titles or ())}
    if needs_groups and not is_settled and (titles := _like_groups(table, columns)):
        raise UserError(
            f"{table.name} has the column {titles[0]}. If images that share its value are learnt and scored, the "
            f"score is too high. To keep them together, add {shlex.quote(f'dataset.columns.group={titles[0]}')}. "
            "If they are unrelated, add dataset.columns.group=none."
        )
    if unused := table.unused(columns):
        log.info("%s: not using the column %s. Only split and group are optional.", table.name, listing(unused))


def _without_missing(rows: list[_Row], column: str, own_marks: Sequence[str] | None) -> list[_Row]:
    """An image without a label or a domain can neither train nor be scored."""
    values = {getattr(row, column) for row in rows}
    if own_marks is None:
        suspects = set(filter(labels.looks_missing, values))
        doubted = [(getattr(row, column), row.file) for row in rows if getattr(row, column) in suspects]
        in_folders = {value for value, file in doubted if f"/{value}/" in f"/{file}"}
        marks, doubtful = labels.missing_marks(values, in_folders - {""})
    else:
        listed = {NULL, *map(spelling, own_marks)}
        marks = {value for value in values if spelling(value) in listed}
        doubtful = values & {""} - marks
    if doubtful:
        row = next(row for row in rows if getattr(row, column) in doubtful)
        raise _maybe_missing(row, column, {*marks, *(own_marks or ())} - {NULL})
    kept = [row for row in rows if getattr(row, column) not in marks]
    if not kept:
        raise rows[0].error(f"no row has a {column}. Fill them in, or check dataset.columns.{column}.")
    if marks:
        written = listing(map(repr, sorted(marks)))
        caution(f"Left out, since they have no {column} ({written}): {len(rows) - len(kept):,} of the rows.")
    return kept


def _maybe_missing(row: _Row, column: str, marks: set[str]) -> UserError:
    def key(*more: str) -> str:
        return shlex.quote("dataset.missing=[" + ",".join(f'"{mark}"' for mark in (*sorted(marks), *more)) + "]")

    if value := getattr(row, column):
        return row.error(
            f"the {column} {value!r} may be a name, or mean that it is missing. "
            f"To leave such images out, add {key(value)}. To keep them, add {key()}."
        )
    # It may mean "as above", or "nothing found".
    return row.error(f"{row.file} has no {column}. Fill it in, or leave such images out: {key('')}.")


def _each_once(rows: Sequence[_Row], splits: Mapping[str, str]) -> Iterator[_Row]:
    firsts: dict[str, _Row] = {}
    for row in rows:
        row.split = splits.get(row.split, "")
        first = firsts.setdefault(row.file, row)
        if first is row:
            yield row
            continue
        if row.cells != first.cells:
            raise row.error(f"{row.file} has other labels on {first.place}. Give each image one row, with all of them.")
        for column in ("label", "domain", "split", "group"):
            here, there = getattr(row, column), getattr(first, column)
            if (spelling(here) != spelling(there)) if column == "label" else (name_key(here) != name_key(there)):
                raise row.error(
                    f"{row.file} has the {column} {here!r}, but {there!r} on {first.place}. "
                    f"Remove one row: an image has one {column}."
                )
    if repeats := len(rows) - len(firsts):
        caution(f"The manifest repeats {repeats} of its rows. Each image is used once, so remove the repeats.")


def _domain(root: Path, name: str, rows: Sequence[_Row], lookalikes: Lookalikes | None) -> Domain:
    unsplit = [row for row in rows if not row.split]
    if 0 < len(unsplit) < len(rows):
        raise unsplit[0].error(
            f"{unsplit[0].file} has no split, though other images of {name} do. "
            "Give it train, val or test, or let dgbench choose the splits: dataset.columns.split=none."
        )
    samples = [Sample(row.file, row.label, _below_class(row), (row.split,) if row.split else ()) for row in rows]
    domain = domain_from_samples(name, root, samples, lookalikes)
    if cells := {row.file: list(row.cells.values()) for row in rows if row.cells}:
        texts = np.array([cells[domain.images.name(index)] for index in range(len(domain.labels))], object)
        domain = replace(domain, annotations=Cells(tuple(rows[0].cells or ()), texts, root))
    groups = {row.file: name_key(row.group) for row in rows if row.group}
    if not groups:
        return domain
    if ungrouped := [row.place for row in rows if not row.group]:
        caution(f"The manifest has no group on {listing(ungrouped)}, so each such image is a group by itself.")
    own = (groups.get(domain.images.name(index)) for index in range(len(domain.labels)))
    numbers = np.array([group_number(group) if group else 0 for group in own])
    domain = replace(domain, groups=numbers, group_names=frozenset(groups.values()))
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


def _check_groups(rows: Sequence[_Row]) -> None:
    training = {name_key(row.group): row for row in reversed(rows) if row.group and row.split == "train"}
    for val in rows:
        if val.split == "val" and val.group and (train := training.get(name_key(val.group))):
            raise val.error(
                f"the group {val.group!r} validates here ({val.domain}), but trains on {train.place} ({train.domain}). "
                "Give all its rows the same split, or let dgbench choose the splits: dataset.columns.split=none."
            )


def _listed_files(table: TextTable, cells: Sequence[tuple[int, str]], root: Path, pattern: str | None) -> list[str]:
    """A file for each numbered cell, absolute or relative to `root`. `pattern` is `dataset.files`."""
    if pattern and "*" not in pattern:
        pattern = f"{pattern}/*"
    files = [_file(root, pattern.replace("*", cell) if pattern else cell) for _, cell in cells]
    is_found = any(os.path.isfile(root / file) for file in files)  # noqa: PTH113  (Path raises on a long name)
    # Where some files lie as listed, only an extension can be lacking. The others are reported as unreadable.
    sought = {file for file in files if not is_found or not file.lower().endswith(SUFFIXES + UNSUPPORTED)}
    sought = {file for file in sought if not os.path.isfile(root / file)}  # noqa: PTH113
    matches = _matches(root, sought, levels=0)
    if not matches and not is_found and not pattern:
        matches = _matches(root, {file for file in sought if "/" not in file}, _SEARCHED_LEVELS)
    if not matches and not is_found:
        raise table.error(
            cells[0][0],
            f"there is no file {root / files[0]}, nor any other that is listed, with or without an extension. Make "
            "the paths absolute, or relative to the manifest's folder. Or say where they lead, as in "
            "'dataset.files=scans/*.png', or which column holds them, in dataset.columns.path.",
        )
    for (number, cell), file in zip(cells, files, strict=True):
        if len(found := matches.get(file, [])) > 1:
            example = shlex.quote(f"dataset.files={'*'.join(found[0].rsplit(file, 1))}")
            raise table.error(number, f"{cell} may be {listing(found, 3, ' or ')}. Say which, as in {example}.")
    return [matches[file][0] if file in matches else file for file in files]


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


def _matches(root: Path, sought: set[str], levels: int) -> dict[str, list[str]]:
    """For each of `sought`, the images of that name, with or without an extension, up to `levels` folders lower."""
    matches = defaultdict(list)
    for folder in sorted({file[: file.rfind("/") + 1] for file in sought}):
        for below, name in _images(root / folder, levels):
            for file in {f"{folder}{name}", f"{folder}{name.rpartition('.')[0]}"} & sought:
                matches[file].append(f"{folder}{below}{name}")
    return matches


def _images(folder: Path, levels: int) -> Iterator[tuple[str, str]]:
    """Each image's folder below `folder`, and its name."""
    try:
        names, children = loose_images(folder), subfolders(folder) if levels else []
    except UserError:
        return  # it is not there, or someone else's
    yield from (("", name) for name in names)
    for child in children:
        yield from ((f"{child.name}/{below}", name) for below, name in _images(child, levels - 1))
