"""Sheets for the terminal and as Markdown. Names come from users' folders and files, and stay text."""

import io
import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgbench.reports.layout.sheet import Sheet

_UNLIMITED_WIDTH = 10_000


def print_sheets(sheets: Sequence[Sheet], console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    for sheet in sheets:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for place, name in enumerate(sheet.header):
            table.add_column(Text(name), justify="right" if place else "left", overflow="fold")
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
        rows = [list(map(_escaped, sheet.header)), [":--", *["--:"] * (len(sheet.header) - 1)]]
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
