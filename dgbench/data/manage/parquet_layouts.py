"""Writes the rows of Parquet files in the layout that a dataset's reader expects. Images keep their bytes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dgbench.common.errors import UserError
from dgbench.common.text import csv_text
from dgbench.data.images.decode import SUFFIXES
from dgbench.data.layouts.class_folders import SPLIT_NAMES
from dgbench.data.layouts.labels import looks_missing
from dgbench.data.layouts.text_table import Columns
from dgbench.data.manage.parquet_rows import Row
from dgbench.data.names import name_key
from dgbench.data.readers.camelyon17 import patch_file

#: Each row, with its split.
Rows = Iterable[tuple[Row, str | None]]

CLASS_COLUMNS = ("domain", "label")
PATCH_COLUMNS = ("patient", "node", "x_coord", "y_coord", "center", "label")
AS_OWN = "Import it as a dataset of your own: dataset=folder dataset.path=NEW_FOLDER"
#: The copy's names for WILDS's numbers.
_CENTERS = {"train-center1": 0, "validation-center": 1, "test-center": 2, "train-center2": 3, "train-center3": 4}
_TUMOR = {"non-tumor": 0, "tumor": 1}
#: File systems allow 255, and some are kept for a number and an extension.
_LONGEST_NAME_BYTES = 200


def write_with_table(rows: Rows, folder: Path, columns: Columns) -> None:
    """A user's own dataset. The table beside the images keeps what folders cannot, such as groups and exact labels,
    and the reader judges it as it does any manifest.
    """
    folder.mkdir(parents=True)
    names = _FolderNames()
    places: dict[tuple[str, ...], dict[str, str]] = {}  # by header, which may differ between files
    with (folder / "metadata.jsonl").open("w", encoding="utf-8") as table:
        for number, (row, split) in enumerate(rows):
            if (header := tuple(row.cells)) not in places:
                places[header] = {name: header[place] for name, place in columns.places(header).items()}
            titles = places[header]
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
    value = row.cells[title]
    is_a_mark = value is None or (title not in row.named and looks_missing(str(value)))
    return names.of(title, "" if is_a_mark else str(value))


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
