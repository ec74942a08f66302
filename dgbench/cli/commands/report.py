"""`dgbench report`: writes what `api.results` reads, in any format."""

import logging
import sys

from dgbench.calls.results import read_results
from dgbench.common.errors import UserError, listing
from dgbench.config.arguments import Arguments

log = logging.getLogger(__name__)


def report_job(words: list[str]) -> None:
    report, settings, view = read_results(Arguments.parse(words))

    from dgbench.reports.formats import FORMATS, render, save_tables
    from dgbench.reports.sheet import print_sheets

    output = settings.output.expanduser() if settings.output else None
    form = settings.format or FORMATS.get(output.suffix.lower() if output else "", "terminal")
    if output and output.suffix.lower() in (".png", ".pdf", ".svg", ".jpg"):
        raise UserError(
            f"output={output} would hold the table. Name it as {output.stem}.md; a plot is saved beside it."
        )
    if view.plot and output is None and form != "html":
        raise UserError("A plot is saved beside the table's file. Name one, as output=table.md.")
    if output is not None:
        log.info("Wrote %s", listing(save_tables(report, form, output, settings.bare), limit=10))
        for name, figure in report.figures.items():
            from dgbench.reports.figure import save_figure

            files = save_figure(figure, output.with_name(f"{output.stem}-{name}"), settings.bare)
            log.info("Wrote %s", " and ".join(map(str, files)))
    elif form == "terminal":
        print_sheets(report.all_sheets)
    else:
        sys.stdout.write(render(report, form, settings.bare))
