"""Tables as text. Names come from users' folders and files, and stay text in every format."""

import io
import re
from collections.abc import Callable, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dgbench.reports.cells import Cell
from dgbench.reports.grouping import differing_settings
from dgbench.reports.tables import AVERAGE, Table, as_text

_UNLIMITED_WIDTH = 10_000
_NO_COLUMN_OF_THEIR_OWN = ("dataset.name", "backbone.name", "recipe", "budget", "target", "seed", "eval.oracle")


def print_tables(tables: Sequence[Table], console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    for table in tables:
        header, *rows = _grid(table)
        view = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for place, name in enumerate(header):
            view.add_column(Text(name), justify="right" if place else "left", overflow="fold")
        for row in rows:
            view.add_row(*map(Text, row))
        console.print()
        console.print(Text(table.title, style="bold"), soft_wrap=True)
        console.print(Text(table.caption), soft_wrap=True)
        console.print(view)
        for note in table.notes:
            console.print(Text(note), soft_wrap=True)


def as_terminal(tables: Sequence[Table]) -> str:
    text = io.StringIO()
    print_tables(tables, Console(file=text, force_terminal=False))
    return text.getvalue()


def as_markdown(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        header, *rows = ([_escaped(text) for text in row] for row in _grid(table))
        lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
        blocks += [f"### {_escaped(table.title)}", _escaped(table.caption)]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        blocks += ["\n".join(f"- {_escaped(note)}" for note in table.notes)] if table.notes else []
    return "\n\n".join(blocks) + "\n"


def tidy(tables: Sequence[Table]) -> pd.DataFrame:
    """One line per cell, with a column for each setting that tells rows apart."""
    lines = []
    swept = iter(differing_settings([row.settings for table in tables for row in table.rows]))
    for table in tables:
        setup = table.setup
        for row in table.rows:
            own = {key: value for key, value in next(swept).items() if key not in _NO_COLUMN_OF_THEIR_OWN}
            cells = [(setup.column_name(targets), row.cells.get(targets)) for targets in table.columns]
            lines += [
                {
                    "dataset": setup.dataset,
                    "backbone": setup.backbone,
                    "method": row.method,
                    "target": target,
                    "rule": table.rule,
                    "metric": table.metric,
                    "mean": cell.mean,
                    "std": cell.std,
                    "n": len(cell.values),
                    **{key: getattr(setup, key) for key in ("weights", "recipe", "budget", "split", "data_version")},
                    "problems": "; ".join(f"seed {seed}: {each.reason}" for seed, each in cell.problems.items()),
                    **{key: as_text(value) if isinstance(value, list) else value for key, value in own.items()},
                }
                for target, cell in [*cells, (AVERAGE, row.average)]
                if cell is not None
            ]
    return pd.DataFrame(lines, dtype=object)


def as_csv(tables: Sequence[Table]) -> str:
    return tidy(tables).map(_never_a_formula, na_action="ignore").to_csv(index=False, lineterminator="\n")


RENDERERS: dict[str, Callable[[Sequence[Table]], str]] = {
    "terminal": as_terminal,
    "markdown": as_markdown,
    "csv": as_csv,
}


def _grid(table: Table) -> list[list[str]]:
    has_average = any(row.average for row in table.rows)
    header = ["method", *map(table.setup.column_name, table.columns), *[AVERAGE] * has_average, "seeds"]
    grid = [header]
    for row in table.rows:
        cells = [row.cells.get(targets) for targets in table.columns] + [row.average] * has_average
        counts = [len(cell.values) for cell in row.cells.values()]
        seeds = str(max(counts)) if min(counts) == max(counts) else f"{min(counts)}-{max(counts)}"
        grid.append([row.label, *map(_cell_text, cells), seeds])
    return grid


def _cell_text(cell: Cell | None) -> str:
    if cell is None:
        return "-"
    kinds = ", ".join(dict.fromkeys(problem.kind for problem in cell.problems.values()))
    if cell.mean is None:
        return kinds
    spread = "" if cell.std is None else f" ± {cell.std:.1f}"
    return f"{cell.mean:.1f}{spread}" + (f" ({len(cell.problems)} {kinds})" if kinds else "")


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))


def _never_a_formula(value: object) -> object:
    """Spreadsheets run a cell that starts with one of these characters."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
