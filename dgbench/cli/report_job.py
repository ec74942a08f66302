"""The job of `dgbench report`."""

import logging
import sys
from pathlib import Path
from typing import Literal

from omegaconf import DictConfig

from dgbench.cli.app import plain
from dgbench.config.validation import validated
from dgbench.errors import UserError, suggest
from dgbench.files import write_atomically
from dgbench.settings import Section

log = logging.getLogger(__name__)

_FORMAT_OF = {".csv": "csv", ".md": "markdown"}


class ReportSettings(Section):
    runs_dir: Path
    format: Literal["terminal", "markdown", "csv"] | None
    output: Path | None
    rule: Literal["source_val", "last", "oracle"]
    metric: str


def report_job(config: DictConfig) -> None:
    from dgbench.reports.load import load_records
    from dgbench.reports.render import RENDERERS, print_tables
    from dgbench.reports.tables import build_tables

    settings = validated(ReportSettings, plain(config))
    records, damaged = load_records(settings.runs_dir.expanduser())
    for path, reason in damaged.items():
        log.warning("%s is left out: %s.", path, reason)
    if not records:
        raise UserError(
            f"There are no runs under {settings.runs_dir}. Set runs_dir, or start one with `dgbench train`."
        )
    recorded = dict.fromkeys(name for record in records for score in record.scores.values() for name in score.metrics)
    if recorded and settings.metric not in recorded:
        raise UserError(f"No run has the metric {settings.metric}. {suggest(settings.metric, recorded)}")

    tables = build_tables(records, settings.rule, settings.metric, list_gaps=True)
    form = settings.format or _FORMAT_OF.get(settings.output.suffix.lower() if settings.output else "", "terminal")
    if settings.output is not None:
        write_atomically(settings.output.expanduser(), RENDERERS[form](tables))
    elif form == "terminal":
        print_tables(tables)
    else:
        sys.stdout.write(RENDERERS[form](tables))
