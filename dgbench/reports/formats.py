"""A report in each format."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dgbench.common.files import write_atomically
from dgbench.common.text import data_url, never_a_formula
from dgbench.reports.build import Report
from dgbench.reports.cells import COMPARED, PUBLISHED, Cell, with_runs
from dgbench.reports.latex import latex_tables
from dgbench.reports.names import renamer
from dgbench.reports.records import as_text, counts_steps, differing_settings
from dgbench.reports.sheet import as_markdown, as_terminal
from dgbench.reports.view import SPLITS
from dgbench.runs.record import POOLED, Record
from dgbench.runs.selection_rules import SourceValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: By a file's suffix.
FORMATS = {".txt": "terminal", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".html": "html"}
_FIRST_COLUMNS = ("dataset", "backbone", "method", "target", "rule", "metric", "mean", "std", "n")
_NO_COLUMN_OF_THEIR_OWN = ("dataset.name", "backbone.name", "recipe", "budget", "target", "seed", "eval.oracle")
#: On a page. More would take long to draw.
_MAX_CURVES, _MAX_OVERLAYS = 4, 16


def render(report: Report, form: str, bare: bool = False) -> str:
    if form == "html":
        return _as_html(report)
    if form == "csv":
        return _as_csv(report)
    if form == "latex":
        return "\n".join(latex_tables(report.all_sheets, bare))
    return {"terminal": as_terminal, "markdown": as_markdown}[form](report.all_sheets)


def save_tables(report: Report, form: str, path: Path, bare: bool = False) -> list[Path]:
    """Several LaTeX tables also get a numbered file each, since they go to different places in a paper."""
    texts = {path: render(report, form, bare)}
    if form == "latex" and len(tables := latex_tables(report.all_sheets, bare)) > 1:
        texts |= {path.with_stem(f"{path.stem}-{number}"): table for number, table in enumerate(tables, start=1)}
    for file, text in texts.items():
        write_atomically(file, text)
    return list(texts)


def tidy_frame(report: Report) -> pd.DataFrame:
    """What `format=csv` prints: one line per cell."""
    return _tidy(report).astype({"mean": float, "std": float}).infer_objects()


def _as_csv(report: Report) -> str:
    table = _tidy(report)
    # Not DataFrame.map, which would turn a column of whole numbers with a gap into floats.
    for column in table.columns:
        table[column] = pd.Series([never_a_formula(value) for value in table[column]], dtype=object)
    return table.to_csv(index=False, lineterminator="\n")


def _tidy(report: Report) -> pd.DataFrame:
    """With a column for each setting that tells rows apart. The papers' own lines have no mean."""
    rows = report.cells.row.unique()
    swept = dict(zip(rows, differing_settings([row.settings for row in rows]), strict=True))
    lines: dict[tuple[object, ...], dict[str, Any]] = {}
    cell: Cell
    for cell in with_runs(report.cells).itertuples():
        # Several views of an experiment may show one cell, each against a baseline of its own.
        split = [(key, value) for key, value in _present(cell, SPLITS).items() if value != POOLED]
        identity = (cell.setup, json.dumps(cell.row.settings), cell.rule, cell.metric, cell.target, *split)
        line = lines.setdefault(identity, _line(cell, swept[cell.row]))
        is_another = pd.notna(cell.baseline) and cell.baseline != line.get("baseline", cell.baseline)
        suffix = f"_vs_{cell.baseline}" if is_another else ""
        line |= {key + suffix: value for key, value in _present(cell, COMPARED).items()}
    papers = [source.points().assign(n=0, published_in=source.title) for source in report.printed if source.columns]
    ours = pd.DataFrame(list(lines.values()), dtype=object)
    table = pd.concat([each.astype(object) for each in (ours, *papers)], ignore_index=True)
    return table.reindex(columns=list(dict.fromkeys([*_FIRST_COLUMNS, *table.columns])))


def _line(cell: Cell, swept: dict[str, Any]) -> dict[str, Any]:
    line = {key: cell.row.setting(key) for key in ("dataset", "backbone", "method")}
    line |= _present(cell, ("target", "rule", "metric", "mean", "std", "n", *SPLITS))
    line |= {key: getattr(cell.setup, key) for key in ("weights", "recipe", "budget", "split", "data_version")}
    if cell.error != "deviation":
        line["error"] = cell.error
    line["problems"] = "; ".join(f"seed {seed}: {each.reason}" for seed, each in cell.problems.items())
    line |= {k: as_text(v) if isinstance(v, list) else v for k, v in swept.items() if k not in _NO_COLUMN_OF_THEIR_OWN}
    return line | _present(cell, PUBLISHED)


def _present(cell: Cell, keys: Sequence[str]) -> dict[str, Any]:
    return {key: getattr(cell, key) for key in keys if pd.notna(getattr(cell, key))}


def _as_html(report: Report) -> str:
    """One page that holds all it shows, and runs no script."""
    from jinja2 import Environment

    from dgbench.reports.figure import rename_in  # matplotlib takes a second to load
    from dgbench.reports.plots import curve_tables, learning_curves

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    # Under plot=curves they are among the figures already.
    tables = [] if "curves" in report.figures else curve_tables(report.cells)
    curves = {
        f"Learning curves {number}: {table.subject.iloc[0]}": rename_in(learning_curves(table), report.names)
        for number, table in enumerate(tables[:_MAX_CURVES], start=1)
    }
    figures = {name: _data_url(figure) for name, figure in report.figures.items()}

    def taken(kind: str) -> dict[str, str]:
        return {name: figures.pop(name) for name in list(figures) if name.startswith(kind)}

    return template.render(
        title=report.title,
        paragraphs=report.description.splitlines(),
        measured=bool(report.sheets),
        has_a_best=any(1 in sheet.places for sheet in report.sheets),
        sheets=[sheet.displayed() for sheet in report.all_sheets],
        domains=taken("domain_examples"),
        styles=taken("seen_and_unseen_styles"),
        figures=figures,
        curves={name: _data_url(figure) for name, figure in curves.items()},
        overlays=_overlays(report),
        left_out=len(tables) - len(curves),
        outcome=_outcome,
    )


def _overlays(report: Report) -> dict[str, str]:
    """For each method and held-out set, that of one seed. The worst come first."""
    found = {}
    cell: Cell
    for cell in report.cells[report.cells.n > 0].sort_values("mean", kind="stable").itertuples():
        record = cell.records[0]
        if record.illustration and len({tuple(each.targets) for each in cell.records}) == 1:
            name = f"{cell.row.label}, {'+'.join(record.targets)} held out, seed {record.seed}"
            found[renamer(report.names)(name)] = record.illustration
    return {name: data_url(file.read_bytes(), "jpeg") for name, file in list(found.items())[:_MAX_OVERLAYS]}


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
    return data_url(content.getvalue(), "svg+xml")
