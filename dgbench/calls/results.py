"""From the arguments of `report` to the report."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from dgbench.common.errors import UserError, listing
from dgbench.common.settings import Section, Settings
from dgbench.common.validation import validated
from dgbench.config.arguments import Arguments, parsed, prepare_arguments
from dgbench.config.composer import Composer, plain
from dgbench.config.foreign_keys import split_arguments, values_by_key
from dgbench.config.hydra_errors import as_user_errors
from dgbench.reports.view import View
from dgbench.runs.rules import DOMAINBED_RULES, TRAINING_DOMAIN

if TYPE_CHECKING:
    from dgbench.reports.build import Report

log = logging.getLogger(__name__)


class ReportSettings(Section):
    runs_dir: Path
    format: Literal["terminal", "markdown", "csv", "latex", "html"] | None
    output: Path | None
    bare: bool
    domainbed: Path | None


class Results(NamedTuple):
    report: "Report"
    settings: ReportSettings
    view: View


def read_results(arguments: Arguments) -> Results:
    own, filters = split_arguments("report", arguments.overrides)
    with as_user_errors("report"):
        values = plain(Composer("report", arguments.config_dirs).compose(own))
        where = {key: list(map(parsed, texts)) for key, texts in values_by_key("report", filters).items()}
    if isinstance(values["names"], str) and values["names"] != "raw":
        raise UserError("""Write names as raw, or as 'names={day:"Day (2024)"}', with punctuation in double quotes.""")
    settings = validated(ReportSettings, {key: values.pop(key) for key in ReportSettings.model_fields})
    changes = {key: None if value == "none" else value for key, value in values.items() if value is not None}
    experiment, *more = where.pop("experiment", [None])
    if more:
        raise UserError("A report shows one experiment. Name only one.")
    if where:
        changes["where"] = where
    if settings.domainbed:
        changes.setdefault("rule", TRAINING_DOMAIN)
    view, runs_dir = validated(View, changes), settings.runs_dir.expanduser()
    if settings.domainbed:
        report = _of_a_domainbed_sweep(settings.domainbed.expanduser(), view)
    elif experiment is None:
        report = _of_all_runs(runs_dir, view)
    else:
        report = _of_one(str(experiment), arguments, runs_dir, view)
    report.names_are_raw = view.names == "raw"
    _warn_of_idle_names(report, view)
    return Results(report, settings, view)


def _warn_of_idle_names(report: "Report", view: View) -> None:
    shown = " ".join(
        text for each in report.sheets for text in (each.title, *each.header, *(x.label for x in each.lines))
    )
    if idle := [name for name, text in ({} if view.names == "raw" else view.names).items() if text not in shown]:
        log.warning("names has no effect on %s. Spell each name as the table on the terminal does.", listing(idle))


def _of_a_domainbed_sweep(folder: Path, view: View) -> "Report":
    from dgbench.reports.build import build_report
    from dgbench.reports.domainbed import import_sweep

    if view.rule not in DOMAINBED_RULES:
        raise UserError(
            f"A DomainBed sweep is read under one of its own rules. Set rule to {listing(DOMAINBED_RULES)}."
        )
    return build_report(import_sweep(folder), view, list_gaps=True)


def _of_one(experiment: str, arguments: Arguments, runs_dir: Path, view: View) -> "Report":
    from dgbench.config.resolve import load_settings
    from dgbench.experiments.rendering import stored_report

    composer = Composer("train", arguments.config_dirs)

    def settings_of(overrides: list[str]) -> Settings:
        return load_settings(composer.values(prepare_arguments(overrides)))

    return stored_report(experiment, arguments.config_dirs, runs_dir, view, settings_of)


def _of_all_runs(runs_dir: Path, view: View) -> "Report":
    from dgbench.experiments.manifest import manifests_under
    from dgbench.experiments.rendering import joined_report
    from dgbench.reports.build import Report, build_report
    from dgbench.reports.published import sources
    from dgbench.reports.records import load_records
    from dgbench.runs.record import RECORD_NAME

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
