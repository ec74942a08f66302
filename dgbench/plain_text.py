"""Tables and names as plain text, for a terminal or a spreadsheet. Users' text stays text in both."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelt out, since names from archives and servers could steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def show(text: str = "", indent: int = 0) -> None:
    print(textwrap.indent(printable(text), " " * indent), flush=True)


def table(rows: Sequence[Sequence[str]], *, numbers: bool) -> str:
    """Aligned columns. With `numbers`, all but the first are aligned to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        padding = " " * (widths[place] - cell_len(cell))
        return padding + cell if numbers and place else cell + padding

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows)


def never_a_formula(value: object) -> object:
    """Spreadsheets run a cell that starts with one of these characters, unless it is a plain number."""
    risky = isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) and not re.fullmatch(r"[+-]\d+(\.\d+)?", value)
    return f"'{value}" if risky else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(never_a_formula, row) for row in rows)
    return text.getvalue()
