"""One page that holds all it shows, and runs no script."""

import base64
import io
from pathlib import Path

from jinja2 import Environment
from matplotlib.figure import Figure

from dgbench.reports.build import Report
from dgbench.reports.collect.settings import counts_steps
from dgbench.reports.plots.curves import curve_tables, learning_curves
from dgbench.reports.plots.style import rename_in
from dgbench.runs.record import Record
from dgbench.runs.rules import SourceValidation

#: More would take long to draw.
_MAX_CURVES = 4


def as_html(report: Report) -> str:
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


def _data_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
