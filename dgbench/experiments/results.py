"""From the keys of `report` to the report: of all runs, of an experiment's, or of a sweep by DomainBed's code."""

import logging
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from dgbench.common.errors import UserError, listing
from dgbench.common.places import default_runs_dir
from dgbench.common.settings import Section, Settings
from dgbench.common.validation import validated
from dgbench.config.command import Command
from dgbench.config.composer import Composer
from dgbench.config.keys import each_of, require_single_values, under
from dgbench.experiments.manifest import manifests_under
from dgbench.experiments.rendering import joined_report, stored_report
from dgbench.reports.build import Report, build_report
from dgbench.reports.published import sources
from dgbench.reports.records import load_records
from dgbench.reports.view import View
from dgbench.runs.record import RECORD_NAME
from dgbench.runs.rules import DOMAINBED_RULES, TRAINING_DOMAIN

log = logging.getLogger(__name__)

_OF_THE_VIEW = [key for key in View.model_fields if key != "where"]
#: What runs can be filtered by. Those that DomainBed's code trained have `arguments`.
_FILTERS = [*(key for key in Settings.model_fields if key != "runs_dir"), "arguments", "preset"]


class ReportOptions(Section):
    runs_dir: Path = Field(default_factory=default_runs_dir)
    format: Literal["terminal", "markdown", "csv", "latex", "html"] | None = None
    output: Path | None = None
    bare: bool = False
    domainbed: Path | None = None
    experiment: str | None = None


class Results(NamedTuple):
    report: Report
    options: ReportOptions
    view: View


def read_results(command: Command) -> Results:
    if len(each_of(command.keys.get("experiment"))) > 1:
        raise UserError("A report shows one experiment. Name only one.")
    options = command.options(ReportOptions, also=[*_OF_THE_VIEW, *_FILTERS])
    require_single_values(given := under(command.keys, *_OF_THE_VIEW))
    if isinstance(given.get("names"), str) and given["names"] != "raw":
        raise UserError("""Write names as raw, or as 'names={day:"Day (2024)"}', with punctuation in double quotes.""")
    changes = {key: None if value == "none" else value for key, value in given.items() if value is not None}
    if where := {key: each_of(value) for key, value in under(command.keys, *_FILTERS).items()}:
        changes["where"] = where
    if options.domainbed:
        changes.setdefault("rule", TRAINING_DOMAIN)
    view, runs_dir = validated(View, changes), options.runs_dir.expanduser()
    if options.domainbed:
        report = _of_a_domainbed_sweep(options.domainbed.expanduser(), view)
    elif options.experiment:
        report = stored_report(options.experiment, Composer(command.config_dirs), runs_dir, view)
    else:
        report = _of_all_runs(runs_dir, view)
    report.names_are_raw = view.names == "raw"
    _warn_of_idle_names(report, view)
    return Results(report, options, view)


def _warn_of_idle_names(report: Report, view: View) -> None:
    shown = " ".join(
        text for each in report.sheets for text in (each.title, *each.header, *(x.label for x in each.lines))
    )
    if idle := [name for name, text in ({} if view.names == "raw" else view.names).items() if text not in shown]:
        log.warning("names has no effect on %s. Spell each name as the table on the terminal does.", listing(idle))


def _of_a_domainbed_sweep(folder: Path, view: View) -> Report:
    from dgbench.reports.domainbed import import_sweep

    if view.rule not in DOMAINBED_RULES:
        raise UserError(
            f"A DomainBed sweep is read under one of its own rules. Set rule to {listing(DOMAINBED_RULES)}."
        )
    return build_report(import_sweep(folder), view, list_gaps=True)


def _of_all_runs(runs_dir: Path, view: View) -> Report:
    records = load_records(sorted(runs_dir.rglob(RECORD_NAME)))
    if any(record.targets for record in records):
        return build_report(records, view, list_gaps=True)
    if records:
        raise UserError(f"The runs under {runs_dir} hold no domain out. Train one without target=none, to score it.")
    if manifests := manifests_under(runs_dir, runs_dir):  # an experiment's folder, which has copies of its records
        return joined_report(manifests, runs_dir, view)
    absence = f"There are no runs under {runs_dir}. Set runs_dir, or start one with `dgbench train`."
    if not view.published:
        raise UserError(absence)
    log.warning("%s These are the papers' own tables.", absence)
    return Report(printed=list(sources().values()))
