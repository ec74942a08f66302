"""A CSV file as programs, people and spreadsheets write it. Every cell stays text."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dgbench.common.errors import UserError
from dgbench.data.layouts.text import read_text
from dgbench.data.layouts.text_table import HEADER_SEARCH, Columns, TextTable, check_size, plain, quoted

_SEPARATORS = ",;\t|"
#: So many columns past the header's last are read too, to notice a separator inside a value.
_SPARE_COLUMNS = 3


def read_csv(path: Path, columns: Columns, encoding: str | None = None) -> TextTable:
    """`columns` tells the header from the headings above it."""
    lines = read_text(path, encoding).split("\n", HEADER_SEARCH)
    header_line, separator, header = _find_header(path, lines[:HEADER_SEARCH], columns)
    if columns.required[0] in columns.absent(header):  # the rest may be no table at all, and `rows` says what is absent
        return TextTable(pd.DataFrame(columns=header), str(path), header_line)
    width, body = len(header), "\n".join(lines[header_line:])
    del lines  # a second copy of the text
    check_size(path, body.count("\n"), width)
    try:
        cells = _parse(body, separator, width + _SPARE_COLUMNS)
    except pd.errors.ParserError:  # it ends inside a quote. Closed, its line can be named below
        cells = _parse(f'{body}"', separator, width + _SPARE_COLUMNS)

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


def _parse(body: str, separator: str, width: int) -> pd.DataFrame:
    """Under a header of empty titles, to whose width pandas pads or cuts every row."""
    return pd.read_csv(
        io.BytesIO(f"{separator * (width - 1)}\n{body}".encode()),
        sep=separator,
        usecols=range(width),
        index_col=False,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )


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
