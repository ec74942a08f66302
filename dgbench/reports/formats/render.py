"""A report in each format."""

from dgbench.reports.build import Report
from dgbench.reports.formats.latex import as_latex
from dgbench.reports.formats.text import as_markdown, as_terminal
from dgbench.reports.formats.tidy import as_csv

#: By a file's suffix.
FORMATS = {".txt": "terminal", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".html": "html"}


def render(report: Report, form: str) -> str:
    if form == "html":
        from dgbench.reports.formats.html import as_html  # matplotlib takes a second to load

        return as_html(report)
    if form == "csv":
        return as_csv(report.cells, report.printed)
    return {"terminal": as_terminal, "markdown": as_markdown, "latex": as_latex}[form](report.all_sheets)
