"""A report in each format."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dgbench.common.files import write_atomically
from dgbench.common.text import never_a_formula
from dgbench.reports.build import Report
from dgbench.reports.cells import Cell, listed, value_of
from dgbench.reports.latex import as_latex, latex_tables
from dgbench.reports.published import Source
from dgbench.reports.records import as_text, counts_steps, differing_settings
from dgbench.reports.sheet import as_markdown, as_terminal
from dgbench.runs.record import POOLED, Record
from dgbench.runs.rules import SourceValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: By a file's suffix.
FORMATS = {".txt": "terminal", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".html": "html"}


def render(report: Report, form: str, bare: bool = False) -> str:
    if form == "html":
        return as_html(report)
    if form == "csv":
        return as_csv(report.cells, report.printed)
    if form == "latex":
        return as_latex(report.all_sheets, bare)
    return {"terminal": as_terminal, "markdown": as_markdown}[form](report.all_sheets)


def save_tables(report: Report, form: str, path: Path, bare: bool = False) -> list[Path]:
    """Several LaTeX tables also get a numbered file each, since they go to different places in a paper."""
    texts = {path: render(report, form, bare)}
    if form == "latex" and len(tables := latex_tables(report.all_sheets, bare)) > 1:
        texts |= {path.with_stem(f"{path.stem}-{number}"): table for number, table in enumerate(tables, start=1)}
    for file, text in texts.items():
        write_atomically(file, text)
    return list(texts)


_KEYS = ("dataset", "backbone", "method", "target", "rule", "metric")
_NO_COLUMN_OF_THEIR_OWN = ("dataset.name", "backbone.name", "recipe", "budget", "target", "seed", "eval.oracle")
_OF_THE_PAPER = ("published", "published_in", "departures", "difference_from_published")
_COMPARISONS = ("baseline", "difference", "pairs", "ci_low", "ci_high", "p", "q", "gain_from_test_data")


def tidy(frame: pd.DataFrame, printed: Sequence[Source]) -> pd.DataFrame:
    """With a column for each setting that tells rows apart. The lines of `printed` have no mean."""
    cells = listed(frame)
    rows = dict.fromkeys(cell["row"] for cell in cells)
    swept = dict(zip(rows, differing_settings([row.settings for row in rows]), strict=True))
    lines: dict[tuple[object, ...], dict[str, Any]] = {}
    for cell in (each for each in cells if each["records"]):
        # Several views of an experiment may show one cell, each against a baseline of its own.
        row, place = cell["row"], _present(cell, ("part", "severity", "seed"))
        split = [(key, value) for key, value in place.items() if value != POOLED]
        identity = (row.setup, json.dumps(row.settings), cell["rule"], cell["metric"], cell["target"], *split)
        line = lines.setdefault(identity, _line(cell, place, swept[row]))
        baseline = cell.get("baseline")
        suffix = "" if baseline in (None, line.get("baseline", baseline)) else f"_vs_{baseline}"
        line |= {key + suffix: value for key, value in _present(cell, _COMPARISONS).items()}
    papers = [
        keys | {"n": 0, "published": value, "published_in": source.title}
        for source in printed
        for keys, value in source.points()
    ]
    table = pd.DataFrame([*lines.values(), *papers], dtype=object)
    return table.reindex(columns=list(dict.fromkeys([*_KEYS, "mean", "std", "n", *table.columns])))


def tidy_frame(report: Report) -> pd.DataFrame:
    """What `format=csv` prints: one line per cell."""
    return tidy(report.cells, report.printed).astype({"mean": float, "std": float}).infer_objects()


def as_csv(frame: pd.DataFrame, printed: Sequence[Source]) -> str:
    table = tidy(frame, printed)
    # Not DataFrame.map, which would turn a column of whole numbers with a gap into floats.
    for column in table.columns:
        table[column] = pd.Series([never_a_formula(value) for value in table[column]], dtype=object)
    return table.to_csv(index=False, lineterminator="\n")


def _line(cell: Cell, place: Cell, swept: dict[str, Any]) -> dict[str, Any]:
    line = {key: value_of(cell, key) for key in _KEYS} | {key: cell[key] for key in ("mean", "std", "n")} | place
    line |= {key: getattr(cell["row"].setup, key) for key in ("weights", "recipe", "budget", "split", "data_version")}
    if cell["error"] != "deviation":
        line["error"] = cell["error"]
    line["problems"] = "; ".join(f"seed {seed}: {each.reason}" for seed, each in cell["problems"].items())
    line |= {k: as_text(v) if isinstance(v, list) else v for k, v in swept.items() if k not in _NO_COLUMN_OF_THEIR_OWN}
    return line | _present(cell, _OF_THE_PAPER)


def _present(cell: Cell, keys: Sequence[str]) -> Cell:
    return {key: cell[key] for key in keys if cell.get(key) is not None}


#: More would take long to draw.
_MAX_CURVES = 4


def as_html(report: Report) -> str:
    from jinja2 import Environment

    from dgbench.reports.figure import rename_in  # matplotlib takes a second to load
    from dgbench.reports.plots import curve_tables, learning_curves

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    # Under plot=curves they are among the figures already.
    tables = [] if "curves" in report.figures else curve_tables(report.cells)
    curves = {
        f"Learning curves {number}: {table.row.iloc[0].subject}": rename_in(learning_curves(table), report.names)
        for number, table in enumerate(tables[:_MAX_CURVES], start=1)
    }
    figures = {name: _data_url(figure) for name, figure in report.figures.items()}

    def taken(kind: str) -> dict[str, str]:
        return {name: figures.pop(name) for name in list(figures) if name.startswith(kind)}

    return template.render(
        title=report.title,
        paragraphs=report.description.splitlines(),
        measured=bool(report.sheets),
        sheets=[sheet.displayed() for sheet in report.all_sheets],
        domains=taken("domain_examples"),
        styles=taken("seen_and_unseen_styles"),
        figures=figures,
        curves={name: _data_url(figure) for name, figure in curves.items()},
        left_out=len(tables) - len(curves),
        outcome=_outcome,
    )


def _outcome(record: Record) -> str:
    score = record.scores.get(SourceValidation.name)
    if score is None:
        return record.error or record.status
    if counts_steps(record):
        return f"validation chose step {score.step} of {record.history[-1]['step']}"
    return f"validation chose epoch {score.epoch} of {record.history[-1]['epoch'] if record.history else 0}"


def _data_url(figure: "Figure") -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
