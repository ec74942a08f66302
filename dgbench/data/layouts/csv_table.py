"""Named columns of a CSV file, as programs, people and spreadsheets write it. Every cell stays text."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from dgbench.data.layouts.text import read_text
from dgbench.data.names import name_key
from dgbench.errors import UserError, listing

_SEPARATORS = ",;\t|"
#: Titles and comments may stand above the header, within this many lines.
_HEADER_SEARCH = 50


class CsvTable:
    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str] = (),
        synonyms: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.path = path
        self._required = required
        self._spellings = {name: (name, *(synonyms or {}).get(name, ())) for name in (*required, *optional)}
        self._text = read_text(path)
        self._header_line, self._separator, self._header = self._find_header()
        self._places = self._find_columns(self._header)
        keys = [name_key(title) for title in self._header]
        for name, place in self._places.items():
            if keys.count(keys[place]) > 1:
                raise self.error(self._header_line, f"two columns are named {name}. Remove or rename one.")

    @property
    def unused_columns(self) -> list[str]:
        return [title for place, title in enumerate(self._header) if title and place not in self._places.values()]

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {message}")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number, and its required and optional cells. Only optional ones may be empty."""
        places = [self._places.get(name) for name in self._spellings]
        titles = ["" if place is None else self._header[place] for place in places]
        width = len(self._header)
        found = False
        for line, row in self._records():
            if any(map(str.strip, row[width:])):
                raise self.error(
                    line,
                    f"{self._quoted(row)} has more cells than the header's {width}. "
                    f"Put double quotes round a value that holds {self._separator!r}.",
                )
            row += [""] * (width - len(row))
            cells = ["" if place is None else _plain(row[place]) for place in places]
            if cells == titles:
                continue  # files that were joined end to end
            if not all(cells[: len(self._required)]):
                filled = [cell for cell in row if cell.strip()]
                if not filled or filled[0].lstrip().startswith(("#", "```")):
                    continue
                name = self._required[cells.index("")]
                raise self.error(line, f"{self._quoted(row)} has no {name}. Fill it in, or remove the line.")
            found = True
            yield line, cells
        if not found:
            raise UserError(f"{self.path} has no rows below its header. It needs one row per image.")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(io.StringIO(self._text), self._header_line, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        line = self._header_line + 1
        unclosed = "a double quote is never closed. Close it, or remove it."
        try:
            for row in reader:
                following = self._header_line + reader.line_num + 1
                if following > line + 1 and any(map(self._swallows_rows, row)):
                    raise self.error(line, unclosed)
                yield line, row
                line = following
        except csv.Error:  # a cell longer than the parser allows
            raise self.error(line, unclosed) from None

    def _swallows_rows(self, cell: str) -> bool:
        """A note may run over several lines, but not over lines that are shaped like rows."""
        return any(line.count(self._separator) >= len(self._header) - 1 for line in cell.split("\n")[1:])

    def _find_header(self) -> tuple[int, str, list[str]]:
        lines = self._text.split("\n", _HEADER_SEARCH)[:_HEADER_SEARCH]
        candidates = [
            (number, separator, _titles(line, separator))
            for number, line in enumerate(lines, start=1)
            for separator in _SEPARATORS
            if line.strip()
        ]
        expected = f"Expected a header that names the columns {', '.join(self._required)}."
        if not candidates:
            raise UserError(f"{self.path} is empty. {expected}")
        number, separator, header = min(candidates, key=lambda each: len(self._absent(each[2])))
        if absent := self._absent(header):
            raise self.error(number, f"{lines[number - 1][:120]!r} has no column {listing(absent, 10)}. {expected}")
        return number, separator, header

    def _absent(self, header: Sequence[str]) -> list[str]:
        present = self._find_columns(header)
        return [name for name in self._required if name not in present]

    def _find_columns(self, header: Sequence[str]) -> dict[str, int]:
        """A column's own name wins over its synonyms."""
        place_of = {name_key(title): place for place, title in enumerate(header)}
        return {
            name: place_of[key]
            for name, spellings in self._spellings.items()
            for key in map(name_key, reversed(spellings))
            if key in place_of
        }

    def _quoted(self, row: Sequence[str]) -> str:
        return repr(self._separator.join(row).rstrip(self._separator)[:120])


def _titles(line: str, separator: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return [_plain(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _plain(cell: str) -> str:
    """Without padding, or the `="007"` that keeps a spreadsheet from dropping zeros."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell
