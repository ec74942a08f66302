"""`dgbench data import`, for the Parquet files in which Hugging Face keeps a dataset."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from dgbench.common.console import counting
from dgbench.common.errors import UserError, listing
from dgbench.common.files import first_bytes
from dgbench.common.text import csv_text
from dgbench.data.decoder import SUFFIXES
from dgbench.data.manage.archives import DISK_BLOCK, BadArchive, Contents, free_bytes, install, require_room
from dgbench.data.manage.source import Source
from dgbench.data.names import name_key
from dgbench.data.readers.camelyon17 import patch_file
from dgbench.data.readers.class_folders import SPLIT_NAMES
from dgbench.data.readers.labels import looks_missing
from dgbench.data.readers.manifest import TableOptions
from dgbench.data.readers.tables import Columns, class_label_names, image_column

log = logging.getLogger(__name__)

CLASS_COLUMNS = ("domain", "label")
PATCH_COLUMNS = ("patient", "node", "x_coord", "y_coord", "center", "label")
AS_OWN = "Import it as a dataset of your own: dataset=folder dataset.path=NEW_FOLDER"
#: The copy's names for WILDS's numbers.
_CENTERS = {"train-center1": 0, "validation-center": 1, "test-center": 2, "train-center2": 3, "train-center3": 4}
_TUMOR = {"non-tumor": 0, "tumor": 1}
#: File systems allow 255, and some are kept for a number and an extension.
_LONGEST_NAME_BYTES = 200
_PATCH_READER = "dgbench.data.readers.camelyon17.read"
_OWN_READER = "dgbench.data.readers.own.read"
#: The columns that each reader's layout needs, beside the images.
_NEEDS = {_PATCH_READER: PATCH_COLUMNS, "dgbench.data.readers.benchmark.read": CLASS_COLUMNS, _OWN_READER: ()}
#: So that split lists which lie in the dataset's folder already are beside the images.
_TOP = "images"
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Row:
    image: bytes
    #: The name that its file had. May be empty.
    file_name: str
    #: The other columns, with names in place of the numbers that stand for them, and None for a missing value.
    cells: dict[str, Any]
    #: What the file calls the label, the domain and so on.
    titles: Mapping[str, str]
    #: The columns whose values are names of a `ClassLabel`.
    named: Collection[str]
    #: For messages.
    place: str

    def lacks(self, title: str) -> bool:
        return self.cells[title] is None or (title not in self.named and looks_missing(str(self.cells[title])))

    def required(self, title: str) -> Any:
        if self.lacks(title):
            raise UserError(f"{self.place} has no {title}. Import only files whose rows have one.")
        return self.cells[title]


#: Each row, with its split.
Rows = Iterable[tuple[Row, str | None]]


class Shard:
    """One file. Two files of a dataset may number the names of a `ClassLabel` differently."""

    def __init__(self, path: Path, needed: Sequence[str], columns: Columns) -> None:
        """Refuses a file that lacks images or one of the `needed` columns."""
        self.path = path
        with self._opened() as file:
            schema, self.count = file.schema_arrow, file.metadata.num_rows
            self.bytes = sum(file.metadata.row_group(place).total_byte_size for place in range(file.num_row_groups))
        self._images, self._names = image_column(schema), class_label_names(schema.metadata)
        if self._images is None or not set(needed) <= set(schema.names):
            raise UserError(
                f"{path} has the columns {listing(schema.names, 12)}, but needs "
                f"{', '.join([*needed, 'image{bytes,path}'])}. "
                "If it only lists image files, pass it as dataset.path instead."
            )
        self.titles = columns.titles([title for title in schema.names if title != self._images])

    def split_cells(self) -> set[Any]:
        """They are read without the images."""
        if (title := self.titles.get("split")) is None:
            return {None}
        with self._opened() as file:
            return {self._named(value, title) for value in file.read([title]).column(0).unique().to_pylist()}

    def rows(self) -> Iterator[Row]:
        with self._opened() as file:
            batches = file.iter_batches(_ROWS_AT_ONCE, use_threads=False)
            for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                image, place = cells.pop(self._images) or {}, f"{self.path}, row {number},"
                if not image.get("bytes"):
                    raise UserError(f"{place} has no image. Import only files whose rows have one.")
                cells = {title: self._named(value, title) for title, value in cells.items()}
                name = re.split(r"[/\\]", str(image.get("path") or cells.get("image_path") or ""))[-1]
                yield Row(image["bytes"], name, cells, self.titles, self._names.keys(), place)

    def _named(self, value: Any, title: str) -> Any:
        names = self._names.get(title)
        if not names or not isinstance(value, int | float):
            return value
        if value == -1 or math.isnan(value):  # Hugging Face's mark for no label, and pandas's
            return None
        if value not in range(len(names)):
            raise UserError(f"{self.path} has the {title} {value}, but names only {len(names)}. Get it again.")
        return names[int(value)]

    @contextmanager
    def _opened(self) -> Iterator[ParquetFile]:
        try:
            with ParquetFile(self.path, pre_buffer=False, page_checksum_verification=True) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise  # the system's own
            raise BadArchive(self.path, f"is damaged or cut short ({error})", "Download it again.") from None


def split_in_name(path: Path) -> str | None:
    """From a name like `train-00000-of-00003.parquet`, `pacs_train.parquet` or `train/0000.parquet`."""
    words = [*re.split(r"[-_.]", path.name), path.parent.name]
    return next((SPLIT_NAMES[word.lower()] for word in words if word.lower() in SPLIT_NAMES), None)


def parquet_files(path: Path) -> list[Path]:
    """The file itself if it is one, or those in a folder."""
    if path.is_dir():
        return sorted(file for file in path.rglob("*.parquet") if not file.name.startswith("."))
    return [path] if path.is_file() and first_bytes(path).startswith(b"PAR1") else []


def import_parquet(files: Sequence[Path], source: Source) -> None:
    """All of a dataset's files at once."""
    reader, layout = source.settings.import_path, source.settings.layout
    if reader not in _NEEDS:
        raise UserError(f"{source.name} cannot be imported from Parquet. Import its published archive.")
    columns = TableOptions(source.settings.options.get("columns")).sought_columns()
    shards = [Shard(file, _NEEDS[reader], columns) for file in sorted({file.absolute() for file in files})]
    count = sum(shard.count for shard in shards)
    if not count:
        raise UserError(f"{files[0]} has no rows. Download it again.")
    require_room(files[0], count, count * DISK_BLOCK + sum(each.bytes for each in shards), free_bytes(source.folder))
    of_file = _splits_of_files([shard.path for shard in shards])

    def split_of(shard: Shard, cell: object) -> str | None:
        """A row's own comes before its file's."""
        word = of_file[shard.path] if cell in (None, "") else str(cell)
        return word if word is None or reader == _OWN_READER else SPLIT_NAMES.get(name_key(word), word)

    splits = {split_of(shard, cell) for shard in shards for cell in shard.split_cells()}
    if reader != _OWN_READER:
        _require_published_form(source, splits, [shard for shard in shards if "group" in shard.titles])
    is_split = holds_the_split(splits, source)

    def rows() -> Iterator[tuple[Row, str | None]]:
        with counting(f"Unpacking {source.name}", count) as advance:
            for shard in shards:
                for row in shard.rows():
                    cell = row.cells.get(shard.titles.get("split", ""))
                    yield row, split_of(shard, cell) if is_split or reader == _PATCH_READER else None
                    advance(1)

    def unpack(staging: Path) -> None:
        if reader == _PATCH_READER:
            write_patches(rows(), staging / _TOP)
        elif reader == _OWN_READER:
            write_with_table(rows(), staging / _TOP)
        else:
            write_class_folders(rows(), staging / _TOP, list(layout.get("domains", ())), layout.get("lists", {}))

    install(files[0], Contents(count, (_TOP,)), unpack, source)
    if layout.get("lists") and not is_split:
        log.info(
            "These files do not hold the official split of %s. It applies only if its lists, such as %s, are in %s.",
            source.about.title,
            next(iter(layout["lists"].values())).format(domain=next(iter(layout["domains"]))),
            source.folder / "splits",
        )


def holds_the_split(splits: Collection[str | None], source: Source) -> bool:
    """Given those that a copy names. One alone is none, since the hub calls a dataset's only part "train"."""
    lists = source.settings.layout.get("lists")
    return set(splits) == set(lists) if lists else len(splits) > 1


def _splits_of_files(paths: Sequence[Path]) -> dict[Path, str | None]:
    """Beside `train-0.parquet`, `extra-0.parquet` is a split too, and must not be mixed into another."""
    if not any(map(split_in_name, paths)):
        return dict.fromkeys(paths)
    numbering = re.compile(r"[-_]?\d+(-of-.*)?$")
    return {path: split_in_name(path) or numbering.sub("", path.stem) or path.parent.name for path in paths}


def _require_published_form(source: Source, splits: Collection[str | None], with_groups: Sequence[Shard]) -> None:
    if with_groups:
        raise UserError(f"{with_groups[0].path} has groups, which {source.name} would not keep together. {AS_OWN}")
    if len(splits) > 1 and (odd := [split or "none" for split in splits if split not in SPLIT_NAMES]):
        raise UserError(f"Some rows have the split {listing(sorted(odd))}, which {source.name} lacks. {AS_OWN}")


def write_with_table(rows: Rows, folder: Path) -> None:
    """A user's own dataset. The table beside the images keeps what folders cannot, such as groups and exact labels,
    and the reader judges it as it does any manifest.
    """
    folder.mkdir(parents=True)
    names = _FolderNames()
    with (folder / "metadata.jsonl").open("w", encoding="utf-8") as table:
        for number, (row, split) in enumerate(rows):
            titles = row.titles
            # Further images and embeddings stay out. A list of labels stays in, so that it is refused as one.
            cells = {
                title: value
                for title, value in row.cells.items()
                if name_key(title) != "path"
                and (title == titles.get("label") or not isinstance(value, list | dict | bytes))
            }
            if split:
                cells[titles.get("split", "split")] = split
            domain, label = (_folder_for(row, titles.get(column), names) for column in CLASS_COLUMNS)
            file = _write_image(row, number, folder / domain / SPLIT_NAMES.get(name_key(split or ""), "") / label)
            line = {"path": file.relative_to(folder).as_posix(), **cells}
            print(json.dumps(line, ensure_ascii=False, default=str), file=table)


def write_class_folders(rows: Rows, folder: Path, domains: Sequence[str], lists: Mapping[str, str]) -> None:
    """A published dataset, whose own spellings are `domains`. Splits go into `lists` if it has those, else folders."""
    spellings = {name_key(name): name for name in domains}
    names = _FolderNames()
    listed = defaultdict(list)
    for number, (row, split) in enumerate(rows):
        for column in CLASS_COLUMNS:
            value = row.required(column)
            if not isinstance(value, str | int) or names.of(column, str(value)) != str(value).strip():
                raise UserError(f"{row.place} has the {column} {value!r}, which no folder can stand for. {AS_OWN}")
        domain, label = (str(row.cells[column]).strip() for column in CLASS_COLUMNS)
        domain = spellings.get(name_key(domain), domain)
        file = _write_image(row, number, folder / domain / (split if split and not lists else "") / label)
        if split and lists:
            listed[lists[split].format(domain=domain)].append(f"{file.relative_to(folder).as_posix()}\n")
    for file_name, lines in listed.items():
        _write(folder / file_name, "".join(lines).encode())


def write_patches(rows: Rows, folder: Path) -> None:
    """Camelyon17, as WILDS lays it out."""
    table: list[Sequence[object]] = [("patient", "node", "x_coord", "y_coord", "center", "tumor", "split")]
    for row, split in rows:
        *place, center, label = map(row.required, PATCH_COLUMNS)
        try:
            patient, node, x, y = map(int, place)
            center, tumor = int(_CENTERS.get(center, center)), int(_TUMOR.get(label, label))
        except ValueError as error:
            raise UserError(f"This is not the copy of Camelyon17 that dgbench knows ({error}). Get another.") from None
        _write(folder / patch_file(patient, node, x, y), row.image)
        table.append((patient, node, x, y, center, tumor, int(split != "train")))
    _write(folder / "metadata.csv", csv_text(table).encode())


class _FolderNames:
    """A folder of its own for each value, also on a disk that ignores letter case."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._taken: set[tuple[str, str]] = set()

    def of(self, column: str, value: str) -> str:
        if (key := (column, value.strip())) not in self._given:
            name = _as_name(value)
            while (column, name.casefold()) in self._taken:
                name = f"{name}~{len(self._taken)}"
            self._given[key] = name
            self._taken.add((column, name.casefold()))
        return self._given[key]


def _folder_for(row: Row, title: str | None, names: _FolderNames) -> str:
    """Empty if there is no such column. A mark such as -1 gets no folder of its name, which would make it a class."""
    if title is None:
        return ""
    return names.of(title, "" if row.lacks(title) else str(row.cells[title]))


def _write_image(row: Row, number: int, folder: Path) -> Path:
    name = _as_name(row.file_name or f"{number:07}")
    if not name.lower().endswith(SUFFIXES):
        name += ".png" if row.image.startswith(b"\x89PNG") else ".jpg"  # the content decides how it is read
    while (folder / name).exists():
        name = f"{number:07}_{name}"
    _write(folder / name, row.image)
    return folder / name


def _as_name(text: str) -> str:
    """One visible file or folder, whatever the text."""
    name = re.sub(r'^\.|[/\\:*?"<>|\x00-\x1f]', "_", text.strip()) or "_"
    return name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
