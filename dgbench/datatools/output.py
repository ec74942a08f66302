"""Plain text for standard output."""

import re
import textwrap
from collections.abc import Sequence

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
