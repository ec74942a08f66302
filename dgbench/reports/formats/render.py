"""A report in each format."""

from pathlib import Path

from dgbench.common.files import write_atomically
from dgbench.reports.build import Report
from dgbench.reports.formats.latex import as_latex, latex_tables
from dgbench.reports.formats.text import as_markdown, as_terminal
from dgbench.reports.formats.tidy import as_csv

#: By a file's suffix.
FORMATS = {".txt": "terminal", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".html": "html"}


def render(report: Report, form: str, bare: bool = False) -> str:
    if form == "html":
        from dgbench.reports.formats.html import as_html  # matplotlib takes a second to load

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
