"""Writes the rows of Parquet files in the layout that a dataset's reader expects. Images keep their bytes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dgbench.data.images.decode import SUFFIXES
from dgbench.data.manage.parquet_rows import Row
from dgbench.data.names import name_key
from dgbench.data.readers.camelyon17 import patch_file
from dgbench.errors import UserError
from dgbench.plain_text import csv_text

#: Each row, with the split of its file.
Rows = Iterable[tuple[Row, str | None]]

CLASS_COLUMNS = ("domain", "label")
PATCH_COLUMNS = ("patient", "node", "x_coord", "y_coord", "center", "label")
#: The copy's names for WILDS's numbers.
_CENTERS = {"train-center1": 0, "validation-center": 1, "test-center": 2, "train-center2": 3, "train-center3": 4}
_TUMOR = {"non-tumor": 0, "tumor": 1}


def write_class_folders(rows: Rows, folder: Path, domains: Sequence[str], lists: Mapping[str, str]) -> None:
    """`domains` are the dataset's own spellings. Splits go into `lists` if it has those, else into folders."""
    spellings = {name_key(name): name for name in domains}
    listed = defaultdict(list)
    for number, (row, split) in enumerate(rows):
        domain, label = (_as_name(row.cells[column]) for column in CLASS_COLUMNS)
        domain = spellings.get(name_key(domain), domain)
        place = Path(domain, split, label) if split and not lists else Path(domain, label)
        name = _as_name(row.file_name or f"{number:07}")
        if not name.lower().endswith(SUFFIXES):
            name += ".png" if row.image.startswith(b"\x89PNG") else ".jpg"  # the content decides how it is read
        while (folder / place / name).exists():
            name = f"{number:07}_{name}"
        _write(folder / place / name, row.image)
        if split and lists:
            listed[lists[split].format(domain=domain)].append(f"{place.as_posix()}/{name}\n")
    for file_name, lines in listed.items():
        _write(folder / file_name, "".join(lines).encode())


def write_patches(rows: Rows, folder: Path) -> None:
    """Camelyon17, as WILDS lays it out."""
    table: list[Sequence[object]] = [("patient", "node", "x_coord", "y_coord", "center", "tumor", "split")]
    for row, split in rows:
        *place, center, label = (row.cells[column] for column in PATCH_COLUMNS)
        try:
            patient, node, x, y = map(int, place)
            center, tumor = int(_CENTERS.get(center, center)), int(_TUMOR.get(label, label))
        except ValueError as error:
            raise UserError(f"This is not the copy of Camelyon17 that dgbench knows ({error}). Get another.") from None
        _write(folder / patch_file(patient, node, x, y), row.image)
        table.append((patient, node, x, y, center, tumor, int(split != "train")))
    _write(folder / "metadata.csv", csv_text(table).encode())


def _as_name(value: object) -> str:
    """One visible file or folder, whatever the text."""
    return re.sub(r"^\.|[/\\:\x00-\x1f]", "_", str(value).strip()) or "_"


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
