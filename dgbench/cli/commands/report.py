"""The job of `dgbench report`."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from omegaconf import DictConfig

from dgbench.cli.app import plain
from dgbench.cli.arguments import own_config_dirs
from dgbench.cli.foreign_arguments import parsed, values_by_key
from dgbench.config.validation import validated
from dgbench.errors import UserError
from dgbench.files import write_atomically
from dgbench.reports.view import View
from dgbench.settings import Section

if TYPE_CHECKING:
    from dgbench.reports.build import Report

log = logging.getLogger(__name__)


class ReportSettings(Section):
    runs_dir: Path
    format: Literal["terminal", "markdown", "csv", "latex", "html"] | None
    output: Path | None


def report_job(config: DictConfig, filters: Sequence[str]) -> None:
    values = plain(config)
    settings = validated(ReportSettings, {key: values.pop(key) for key in ReportSettings.model_fields})
    changes = {key: None if value == "none" else value for key, value in values.items() if value is not None}
    where = {key: list(map(parsed, texts)) for key, texts in values_by_key("report", filters, sys.argv[1:]).items()}
    experiment, *more = where.pop("experiment", [None])
    if more:
        raise UserError("A report shows one experiment. Name only one.")
    changes |= {"where": where} if where else {}
    view, runs_dir = validated(View, changes), settings.runs_dir.expanduser()
    if experiment is None:
        report = _of_all_runs(runs_dir, view)
    else:
        from dgbench.experiments.rendering import stored_report

        report = stored_report(str(experiment), own_config_dirs(sys.argv[1:]), runs_dir, view)
    _write(report, settings, view)


def _of_all_runs(runs_dir: Path, view: View) -> "Report":
    from dgbench.reports.build import Report, build_report
    from dgbench.reports.collect.load import load_records
    from dgbench.reports.statistics.published import sources
    from dgbench.runs.record import RECORD_NAME

    records = load_records(sorted(runs_dir.rglob(RECORD_NAME)))
    if any(record.targets for record in records):
        return build_report(records, view, list_gaps=True)
    if records:
        raise UserError(f"The runs under {runs_dir} hold no domain out. Train one without target=none, to score it.")
    absence = f"There are no runs under {runs_dir}. Set runs_dir, or start one with `dgbench train`."
    if not view.published:
        raise UserError(absence)
    log.warning("%s These are the papers' own tables.", absence)
    return Report(printed=list(sources().values()))


def _write(report: "Report", settings: ReportSettings, view: View) -> None:
    from dgbench.reports.formats.render import FORMATS, render
    from dgbench.reports.formats.text import print_sheets

    output = settings.output.expanduser() if settings.output else None
    form = settings.format or FORMATS.get(output.suffix.lower() if output else "", "terminal")
    if output and output.suffix.lower() in (".png", ".pdf", ".svg", ".jpg"):
        raise UserError(
            f"output={output} would hold the table. Name it as {output.stem}.md; a plot is saved beside it."
        )
    if view.plot and output is None and form != "html":
        raise UserError("A plot is saved beside the table's file. Name one, as output=table.md.")
    if output is not None:
        write_atomically(output, render(report, form))
        for name, figure in report.figures.items():
            from dgbench.reports.plots.style import save_figure

            log.info("Wrote %s", " and ".join(map(str, save_figure(figure, output.with_name(f"{output.stem}-{name}")))))
    elif form == "terminal":
        print_sheets(report.all_sheets)
    else:
        sys.stdout.write(render(report, form))
