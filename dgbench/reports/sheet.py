"""A table as every format shows it, and as the terminal does."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest
from typing import Self

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgbench.reports.names import renamer
from dgbench.runs.record import Record

_UNLIMITED_WIDTH = 10_000


@dataclass(frozen=True)
class Entry:
    text: str
    #: 1 for the best, and 2 for the second.
    place: int = 0
    records: list[Record] = field(default_factory=list)
    #: What stands in a paper's table, if that is less than `text`.
    brief: str | None = None
    #: Whether it goes on with the line's label, and is no number.
    is_name: bool = False


@dataclass(frozen=True)
class Line:
    label: str
    entries: list[Entry]
    #: Whether it annotates the line above, as a published value does.
    is_aside: bool = False


@dataclass(frozen=True)
class Sheet:
    title: str
    caption: str
    #: The labels' heading, and then one for each entry.
    header: list[str]
    lines: list[Line]
    notes: list[str]
    #: What to run for the missing cells. They are for the author: their paths would name them in a submission.
    commands: list[str] = field(default_factory=list)
    #: Id → display name, for the formats that are published.
    names: Mapping[str, str] = field(default_factory=dict)
    #: Title and caption as a paper would word them.
    sentences: str = ""
    #: Those of the notes that explain the differences from a baseline, and whether any of these was tested.
    explanations: list[str] = field(default_factory=list)
    is_tested: bool = False
    #: For each heading, if several columns share its first part: that part. Formats that can, put it above them.
    groups: list[str] = field(default_factory=list)

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The upper line of the header: each group, and its number of columns. Empty if there are none."""
        return [(name, len([*same])) for name, same in groupby(self.groups)] if any(self.groups) else []

    @property
    def below_spans(self) -> list[str]:
        pairs = zip_longest(self.header, self.groups, fillvalue="")
        return [name.removeprefix(group).lstrip() for name, group in pairs]

    @property
    def name_columns(self) -> int:
        return 1 + sum(entry.is_name for line in self.lines[:1] for entry in line.entries)

    @property
    def places(self) -> set[int]:
        """Has 1 if an entry is marked as the best, and 2 if one is as the second."""
        return {entry.place for line in self.lines for entry in line.entries}

    @property
    def notes_and_commands(self) -> list[str]:
        return [*self.notes, *self.commands]

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With other names in its headings and labels, wherever one stands whole, alone or in a combination."""
        rename = renamer(names)

        def named(line: Line) -> Line:
            entries = [replace(each, text=rename(each.text)) if each.is_name else each for each in line.entries]
            return line if line.is_aside else Line(rename(line.label), entries)

        subject, colon, rest = self.title.partition(": ")
        header, groups = ([*map(rename, each)] for each in (self.header, self.groups))
        title, lines = rename(subject) + colon + rest, [*map(named, self.lines)]
        return replace(self, title=title, header=header, groups=groups, lines=lines)

    def displayed(self) -> Self:
        return replace(self, title=self.title.removeprefix("folder ")).renamed(self.names) if self.names else self


def print_sheets(sheets: Sequence[Sheet], console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    for sheet in sheets:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for place, name in enumerate(sheet.header):
            table.add_column(Text(name), justify="left" if place < sheet.name_columns else "right", overflow="fold")
        for line in sheet.lines:
            entries = [Text(entry.text, "bold" if entry.place == 1 else "") for entry in line.entries]
            label, style = (f"  {line.label}", "dim") if line.is_aside else (line.label, None)
            table.add_row(Text(label), *entries, style=style)
        console.print()
        console.print(Text(sheet.title, style="bold"), soft_wrap=True)
        console.print(Text(sheet.caption), soft_wrap=True)
        console.print(table)
        for note in sheet.notes_and_commands:
            console.print(Text(note), soft_wrap=True)


def as_terminal(sheets: Sequence[Sheet]) -> str:
    text = io.StringIO()
    print_sheets(sheets, Console(file=text, force_terminal=False))
    return text.getvalue()


def as_markdown(sheets: Sequence[Sheet]) -> str:
    blocks = []
    for sheet in map(Sheet.displayed, sheets):
        rows = [
            list(map(_escaped, sheet.header)),
            [":--" if place < sheet.name_columns else "--:" for place in range(len(sheet.header))],
        ]
        for line in sheet.lines:
            texts = [_escaped(text) for text in (line.label, *(entry.text for entry in line.entries))]
            rows.append([f"*{text}*" if line.is_aside and text else text for text in texts])
        blocks += [f"### {_escaped(sheet.title)}", _escaped(sheet.caption)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        if notes := sheet.notes_and_commands:
            blocks.append("\n".join(f"- {_escaped(note)}" for note in notes))
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
