"""One page that holds all it shows, and runs no script."""

import base64
import io
from pathlib import Path

from jinja2 import Environment
from matplotlib.figure import Figure

from dgbench.reports.build import Report
from dgbench.reports.curves import learning_curves


def as_html(report: Report) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    curves, left_out = learning_curves(report.facts)
    return template.render(
        title=report.title,
        measured=bool(report.sheets),
        sheets=report.all_sheets,
        figures={name: _data_url(figure) for name, figure in report.figures.items()},
        curves={name: _data_url(figure) for name, figure in curves.items()},
        left_out=left_out,
    )


def _data_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
