"""CSV, workbooks, Parquet and JSON Lines as tables whose cells are text."""

import csv
import io
import json
import math
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.common.files import true_kind
from dgbench.data.names import name_key
from dgbench.data.readers.files import MAX_BYTES, read_text

if TYPE_CHECKING:
    import pandas as pd  # it loads slowly, and a tree of folders needs none

#: Titles and comments may stand above the header, within this many lines.
HEADER_SEARCH = 50
MAX_ROWS = 2_000_000
MAX_CELLS = 30_000_000
#: The text of a cell that a Parquet file, JSON or a DataFrame marks as missing.
NULL = "<NA>"
#: As a title in `dataset.columns`: do without that column.
NO_COLUMN = "none"

_SEPARATORS = ",;\t|"
#: So many columns past the header's last are read too, to notice a separator inside a value.
_SPARE_COLUMNS = 3
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)""")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_WORD = re.compile(r"\w")


@dataclass(frozen=True)
class Columns:
    """What a reader looks for in a table."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The user's own title for a column, from `dataset.columns`. None if the reader takes no such key.
    own_titles: Mapping[str, str] | None = None
    #: Required columns whose empty cells the reader judges itself.
    may_be_empty: Sequence[str] = ()

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """Where each column stands, if it is there. Its own name wins over its synonyms."""
        keys = [name_key(title) for title in header]
        own = {name: name_key(title) for name, title in (self.own_titles or {}).items()}
        places = {}
        for name in (*self.required, *self.optional):
            usual = [key for key in map(name_key, (name, *self.synonyms.get(name, ()))) if key not in own.values()]
            spellings = [own[name]] if name in own else usual
            if own.get(name) == NO_COLUMN:
                continue
            if found := [keys.index(spelling) for spelling in spellings if spelling in keys]:
                places[name] = found[0]
        return places

    def titles(self, header: Sequence[str]) -> dict[str, str]:
        """What the header calls each column that it has."""
        return {name: header[place] for name, place in self.places(header).items()}

    def absent(self, header: Sequence[str]) -> list[str]:
        """The columns that must be there, and are not."""
        places = self.places(header)
        named = [name for name, title in (self.own_titles or {}).items() if name_key(title) != NO_COLUMN]
        return [name for name in dict.fromkeys([*self.required, *named]) if name not in places]

    def misfit(self, header: Sequence[str]) -> tuple[int, int]:
        """Least for the line that is most likely the header: without any known title, the first of the widest."""
        places = self.places(header)
        return len(self.absent(header)), 0 if places else -sum(map(bool, header))

    def cure(self, name: str) -> str:
        """For a header that lacks this column."""
        if self.own_titles and name in self.own_titles:
            return f"dataset.columns.{name} names {self.own_titles[name]!r}. Change it to one of those titles."
        expected = f"Expected a header that names the columns {', '.join(self.required)}."
        if self.own_titles is None:
            return expected
        other = ", or dataset.columns.domain=none if all images are of one domain" if name == "domain" else ""
        return f"{expected} Or give your own title: dataset.columns.{name}=TITLE{other}."


@dataclass(frozen=True)
class TextTable:
    #: Its index holds the numbers by which messages name the rows.
    cells: "pd.DataFrame"
    #: What messages call the table, such as its file.
    name: str
    #: None if it is not from a text file, and so has rows but no lines.
    header_line: int | None = None

    def place(self, number: int) -> str:
        return f"row {number}" if self.header_line is None else f"line {number}"

    def error(self, number: int | None, message: str) -> UserError:
        where = self.name if number is None else f"{self.name}, {self.place(number)}"
        return UserError(f"{where}: {message}")

    @property
    def header(self) -> list[str]:
        return [str(title) for title in self.cells.columns]

    def unused(self, columns: Columns) -> list[str]:
        used = columns.places(self.header).values()
        return [title for place, title in enumerate(self.header) if title and place not in used]

    def without_notes(self, columns: Columns) -> "TextTable":
        """Without the rows that are about the table: its totals, and the units of columns that are not sought."""
        places = columns.places(self.header)
        if columns.required[0] not in places:
            return self
        rows = self.cells.iloc[:, list(places.values())].itertuples(index=False, name=None)
        is_kept = [not _TOTAL.fullmatch(row[0]) and any(map(_WORD.search, row)) for row in rows]
        return self if all(is_kept) else replace(self, cells=self.cells.loc[is_kept])

    def rows(self, columns: Columns) -> Iterator[tuple[int, list[str]]]:
        """Each row's number, and its required and optional cells. Blank rows and comments are skipped."""
        places = self._places(columns)
        titles = ["" if place is None else self.header[place] for place in places]
        found = False
        for number, *row in self.cells.itertuples(name=None):
            cells = ["" if place is None else plain(row[place]) for place in places]
            if cells[0] == titles[0]:
                continue  # files that were joined end to end
            empty = [name for name, cell in zip(columns.required, cells, strict=False) if cell in ("", NULL)]
            if empty and _is_blank_or_comment(row):
                continue
            if needed := [name for name in empty if name not in columns.may_be_empty]:
                raise self.error(number, f"{quoted(row)} has no {needed[0]}. Fill it in, or remove the row.")
            found = True
            yield number, cells
        if not found:
            raise UserError(f"{self.name} has no rows below its header. It needs one row per image.")

    def _places(self, columns: Columns) -> list[int | None]:
        if absent := columns.absent(self.header):
            problem = f"{quoted(self.header)} has no column {listing(absent, 10)}."
            raise self.error(self.header_line, f"{problem} {columns.cure(absent[0])}")
        places, keys = columns.places(self.header), [name_key(title) for title in self.header]
        if twice := [name for name, place in places.items() if keys.count(keys[place]) > 1]:
            raise self.error(self.header_line, f"two columns are named {twice[0]}. Remove or rename one.")
        return [places.get(name) for name in (*columns.required, *columns.optional)]


def check_size(name: object, rows: int, columns: int) -> None:
    """Before the cells are read."""
    if rows > MAX_ROWS:
        raise UserError(f"{name} is over the limit of {MAX_ROWS:,} rows. List fewer images.")
    if rows * columns > MAX_CELLS:
        raise UserError(
            f"{name} is over the limit of {MAX_CELLS:,} cells, with {columns:,} columns in {rows:,} rows. "
            "Remove the columns that dgbench does not use."
        )


def plain(cell: str) -> str:
    """Without padding, or the `="007"` that keeps a spreadsheet from dropping zeros."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def quoted(row: Sequence[str], separator: str = ",") -> str:
    return repr(separator.join(row).rstrip(separator)[:120])


def _is_blank_or_comment(row: Sequence[str]) -> bool:
    text = "".join(cell for cell in row if cell != NULL).strip()
    return not text or text.startswith(("#", "```"))


def read_csv(path: Path, columns: Columns, encoding: str | None = None) -> TextTable:
    """`columns` tells the header from the headings above it."""
    lines = read_text(path, encoding).split("\n", HEADER_SEARCH)
    header_line, separator, header = _find_header(path, lines[:HEADER_SEARCH], columns)
    if columns.required[0] in columns.absent(header):  # the rest may be no table at all, and `rows` says what is absent
        return TextTable(_frame(None, None, header), str(path), header_line)
    width, body = len(header), "\n".join(lines[header_line:])
    del lines  # a second copy of the text
    check_size(path, body.count("\n"), width)
    cells = _parse(body, separator, width + _SPARE_COLUMNS)

    numbers, line = [], header_line + 1
    for row in cells.itertuples(index=False, name=None):
        # A note may run over several lines, but not over lines that are shaped like rows.
        further = [each for cell in row if "\n" in cell for each in cell.split("\n")[1:]]
        if further and max(each.count(separator) for each in further) >= width - 1:
            raise UserError(f"{path}, line {line}: a double quote is never closed. Close it, or remove it.")
        if "".join(row[width:]).strip():
            raise UserError(
                f"{path}, line {line}: {quoted(row, separator)} has more cells than the header's {width}. "
                f"Put double quotes round a value that holds {separator!r}."
            )
        numbers.append(line)
        line += 1 + len(further)
    return TextTable(cells.iloc[:, :width].set_axis(header, axis=1).set_axis(numbers), str(path), header_line)


def _parse(body: str, separator: str, width: int) -> "pd.DataFrame":
    """Under a header of empty titles, to whose width pandas pads or cuts every row."""
    import pandas as pd

    read: Callable[[io.BytesIO], Any] = partial(
        pd.read_csv,
        sep=separator,
        usecols=range(width),
        index_col=False,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    content = f"{separator * (width - 1)}\n{body}".encode()
    try:
        return read(io.BytesIO(content))
    except pd.errors.ParserError:  # it ends inside a quote. Once that is closed, its line can be named
        return read(io.BytesIO(content + b'"'))


def _frame(cells: Any, numbers: list[int] | range | None, titles: list[str] | None = None) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(cells, numbers, titles, dtype=object)


def _find_header(path: Path, lines: Sequence[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The line number, separator and titles that give the most required columns."""
    # pandas's `sep=None` judges by the first line alone, which may be a heading.
    candidates = [
        (number, separator, _titles(line, separator))
        for number, line in enumerate(lines, start=1)
        for separator in _SEPARATORS
        if line.strip()
    ]
    if not candidates:
        raise UserError(f"{path} is empty. Expected a header that names the columns {', '.join(columns.required)}.")
    return min(candidates, key=lambda each: columns.misfit(each[2]))


def _titles(line: str, separator: str) -> list[str]:
    (cells,) = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [plain(cell) for cell in cells]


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
        if image_column(fields) is not None:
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
    return TextTable(_frame(cells, range(1, about.num_rows + 1)), str(path))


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
    return TextTable(_frame(cells, numbers), str(path), header_line=numbers[0] if numbers else 1)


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
    return TextTable(_frame(cells, numbers, [header[place] for place in places]), str(path))


def image_column(schema: Any) -> str | None:
    """Of a Parquet file that holds the images themselves."""
    import pyarrow as pa

    structs = (each for each in schema if pa.types.is_struct(each.type))
    return next((each.name for each in structs if each.type.get_field_index("bytes") >= 0), None)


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
