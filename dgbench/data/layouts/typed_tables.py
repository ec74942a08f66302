"""Workbooks, Parquet and JSON Lines, whose cells have types, as tables of text."""

import json
import math
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgbench.common.errors import UserError, listing
from dgbench.common.files import true_kind
from dgbench.data.layouts.text import MAX_BYTES, read_text
from dgbench.data.layouts.text_table import HEADER_SEARCH, NULL, Columns, TextTable, check_size, plain

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)""")


def read_workbook(path: Path, columns: Columns) -> TextTable:
    """The one sheet that has the columns. Of the others, only the top is read."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # of styles and drop-down lists
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            return _below_header(path, *_listing_sheet(path, book.worksheets, columns))
    except UserError:
        raise
    except Exception as error:  # a damaged workbook makes the zip and XML readers raise many kinds
        raise _unreadable(path, "a workbook", error) from None


def read_parquet(path: Path, columns: Columns) -> TextTable:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        fields, about = parquet.read_schema(path), parquet.read_metadata(path)
        if any(pa.types.is_struct(each.type) and each.type.get_field_index("bytes") >= 0 for each in fields):
            raise UserError(f"{path} holds the images themselves. Unpack it first, with `dgbench data import`.")
        flat = [each.name for each in fields if not pa.types.is_nested(each.type)]
        # Of the nested columns, only a list of labels matters. Embeddings would fill the memory.
        labels = columns.places(fields.names).get("label")
        titles = [title for place, title in enumerate(fields.names) if title in flat or place == labels]
        check_size(path, about.num_rows, len(titles))
        groups = map(about.row_group, range(about.num_row_groups))
        chunks = (group.column(place) for group in groups for place in range(group.num_columns))
        _check_unpacked(path, sum(each.total_uncompressed_size for each in chunks if each.path_in_schema in flat))
        names = class_label_names(fields.metadata)
        with parquet.ParquetFile(path, read_dictionary=flat) as file:  # so that a repeated text is stored once
            cells = {title: _parquet_texts(file.read([title]).column(0), names.get(title)) for title in titles}
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, "Parquet", error) from None
    frame = pd.DataFrame(cells, dtype=object)
    return TextTable(frame.set_axis(range(1, len(frame) + 1)), str(path))


def read_json_lines(path: Path, encoding: str | None) -> TextTable:
    text = read_text(path, encoding)
    check_size(path, text.count("\n"), 1)
    cells: dict[str, list[str]] = {}
    numbers: list[int] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            row = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise UserError(f"{path}, line {number}: {line[:80]!r} is not one whole JSON object. Correct it.") from None
        check_size(path, len(numbers) + 1, len(cells.keys() | row.keys()))
        cells |= {title: [NULL] * len(numbers) for title in row if title not in cells}
        for title, column in cells.items():
            column.append(_as_text(row.get(title)))
        numbers.append(number)
    return TextTable(pd.DataFrame(cells, numbers, dtype=object), str(path), header_line=numbers[0] if numbers else 1)


def _listing_sheet(path: Path, sheets: Sequence[Any], columns: Columns) -> tuple[Any, int, list[str]]:
    """The sheet, and its header's row number and titles."""
    found = []
    for sheet in sheets:
        sheet.reset_dimensions()  # one stray cell would make every row as wide as the sheet
        rows = enumerate(sheet.iter_rows(max_row=HEADER_SEARCH, values_only=True), start=1)
        headers = [(sheet, number, [plain(_as_text(cell, "")) for cell in row]) for number, row in rows]
        if headers := [each for each in headers if any(each[2])]:
            found.append(min(headers, key=lambda each: columns.misfit(each[2])))
    if not found:
        raise UserError(f"{path} is empty. Expected a header that names the columns {', '.join(columns.required)}.")
    best = min(found, key=lambda each: columns.misfit(each[2]))
    fitting = [sheet.title for sheet, _, header in found if columns.misfit(header) == columns.misfit(best[2])]
    if len(fitting) > 1 and columns.required[0] not in columns.absent(best[2]):
        raise UserError(f"{path} has several sheets that list images: {listing(fitting)}. Join them, or keep one.")
    return best


def _below_header(path: Path, sheet: Any, header_row: int, header: Sequence[str]) -> TextTable:
    """Its rows are numbered as the spreadsheet shows them."""
    from openpyxl.utils import column_index_from_string

    places = [place for place, title in enumerate(header) if title]
    numbers, rows = [], []
    below = sheet.iter_rows(min_row=header_row + 1, max_col=places[-1] + 1, values_only=True)
    for number, row in enumerate(below, start=header_row + 1):
        check_size(path, number - header_row, 1)
        if row.count(None) < len(row):  # formatting may reach to the sheet's end
            numbers.append(number)
            rows.append([_as_text(row[place], "") for place in places])
            check_size(path, len(rows), len(places))
    cells = np.array(rows, dtype=object).reshape(-1, len(places))
    # A merged cell is stored in its first row alone. openpyxl lists the merges only if it loads every cell.
    with sheet._get_source() as source:
        for letters, first, last in _MERGED.findall(source.read()):
            place = column_index_from_string(letters.decode()) - 1
            top, end = bisect_left(numbers, int(first)), bisect_right(numbers, int(last))
            if place in places and top < end and numbers[top] == int(first):
                cells[top:end, places.index(place)] = cells[top, places.index(place)]
    return TextTable(pd.DataFrame(cells, numbers, [header[place] for place in places], dtype=object), str(path))


def class_label_names(metadata: Mapping[bytes, bytes] | None) -> dict[str, list[str]]:
    """Of each column that Hugging Face stored as a `ClassLabel`."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {title: each["names"] for title, each in features.items() if isinstance(each, dict) and "names" in each}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _parquet_texts(column: Any, names: Sequence[str] | None) -> list[str]:
    import pyarrow as pa

    def text(value: object) -> str:
        if names and isinstance(value, int):  # -1 is Hugging Face's mark for no label
            return NULL if value == -1 else str(names[value]) if 0 <= value < len(names) else str(value)
        return _as_text(value)

    if not pa.types.is_dictionary(column.type):
        return list(map(text, column.to_pylist()))
    texts: list[str] = []
    for chunk in column.chunks:
        values = list(map(text, chunk.dictionary.to_pylist()))
        texts += (NULL if place is None else values[place] for place in chunk.indices.to_pylist())
    return texts


def _as_text(cell: object, absent: str = NULL) -> str:
    """As a spreadsheet shows it. One empty cell makes pandas store a column's whole numbers as floats."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return absent
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time.min:
        return cell.date().isoformat()
    if isinstance(cell, list):
        return "|".join(map(_as_text, cell))
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def _check_unpacked(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB. Save the list of images alone, as CSV UTF-8."
        )


def _unreadable(path: Path, kind: str, error: Exception) -> UserError:
    if not isinstance(error, PermissionError) and (other := true_kind(path)):
        return UserError(f"{path} is {other}.")
    return UserError(f"{path} cannot be read as {kind} ({error}). Save it again, or as CSV UTF-8.")
