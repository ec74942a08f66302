"""Workbooks and Parquet files, whose cells have types, as tables of text."""

import math
from datetime import datetime, time
from pathlib import Path

import pandas as pd

from dgbench.data.layouts.text_table import HEADER_SEARCH, Columns, TextTable, plain
from dgbench.errors import UserError, listing
from dgbench.file_kinds import true_kind


def read_workbook(path: Path, columns: Columns) -> TextTable:
    """The one sheet that has the columns."""
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # a damaged workbook makes the zip and XML readers raise many kinds
        raise _unreadable(path, "a workbook", error) from None
    tables = {str(name): _below_header(path, sheet, columns) for name, sheet in sheets.items() if not sheet.empty}
    if not tables:
        raise UserError(f"{path} is empty. Expected a header that names the columns {', '.join(columns.required)}.")
    fitting = [name for name, table in tables.items() if not columns.absent(table.header)]
    if len(fitting) > 1:
        raise UserError(f"{path} has several sheets that list images: {listing(fitting)}. Join them, or keep one.")
    return min(tables.values(), key=lambda table: columns.misfit(table.header))


def read_parquet(path: Path) -> TextTable:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            fields = file.schema_arrow
            if any(pa.types.is_struct(each.type) and each.type.get_field_index("bytes") >= 0 for each in fields):
                raise UserError(f"{path} holds the images themselves. Unpack it first, with `dgbench data import`.")
            cells = file.read([each.name for each in fields if not pa.types.is_nested(each.type)]).to_pydict()
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, "Parquet", error) from None
    frame = pd.DataFrame({title: list(map(_as_text, values)) for title, values in cells.items()}, dtype=object)
    return TextTable(frame.set_axis(range(1, len(frame) + 1)), str(path))


def _below_header(path: Path, sheet: pd.DataFrame, columns: Columns) -> TextTable:
    """Its rows are numbered as the spreadsheet shows them."""
    rows = [[_as_text(cell) for cell in row] for row in sheet.itertuples(index=False)]
    headers = [[plain(cell) for cell in row] for row in rows[:HEADER_SEARCH]]
    place = min(range(len(headers)), key=lambda place: columns.misfit(headers[place]))
    cells = pd.DataFrame(rows[place + 1 :], range(place + 2, len(rows) + 1), headers[place], dtype=object)
    return TextTable(cells, str(path))


def _as_text(cell: object) -> str:
    """As a spreadsheet shows it. One empty cell makes pandas store a column's whole numbers as floats."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time.min:
        return cell.date().isoformat()
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _unreadable(path: Path, kind: str, error: Exception) -> UserError:
    if not isinstance(error, PermissionError) and (other := true_kind(path)):
        return UserError(f"{path} is {other}.")
    return UserError(f"{path} cannot be read as {kind} ({error}). Save it again, or as CSV UTF-8.")
