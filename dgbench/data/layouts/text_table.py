"""The named columns of a table whose cells are text, whichever file or program it came from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from dgbench.common.errors import UserError, listing
from dgbench.data.names import name_key

#: Titles and comments may stand above the header, within this many lines.
HEADER_SEARCH = 50
MAX_ROWS = 2_000_000
MAX_CELLS = 30_000_000
#: The text of a cell that a Parquet file, JSON or a DataFrame marks as missing.
NULL = "<NA>"
#: As a title in `dataset.columns`: do without that column.
NO_COLUMN = "none"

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
    cells: pd.DataFrame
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
