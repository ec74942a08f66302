"""From the keys of `report` to the report: of all runs, of an experiment's, or of a sweep by DomainBed's code."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from dgbench.common.errors import UserError, listing
from dgbench.common.places import default_runs_dir
from dgbench.common.settings import Section, Settings
from dgbench.common.text import as_value, command_line, in_runs_dir
from dgbench.common.validation import validated
from dgbench.config.command import Command
from dgbench.config.composer import Composer
from dgbench.config.keys import each_of, require_single_values, under
from dgbench.experiments.definition import Experiment, load_experiment
from dgbench.experiments.manifest import Finder, Group, Manifest, is_a_supplement, manifests_of, manifests_under
from dgbench.reports.build import Report, build_report
from dgbench.reports.choice import choose
from dgbench.reports.costs import MixedHardware
from dgbench.reports.formats import FORMATS, save_tables
from dgbench.reports.published import sources, sources_named
from dgbench.reports.records import GROUPS, load_records, matches
from dgbench.reports.sheet import Sheet
from dgbench.reports.view import View
from dgbench.runs.record import RECORD_NAME, Record
from dgbench.runs.selection_rules import DOMAINBED_RULES, TRAINING_DOMAIN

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


def experiment_report(manifest: Manifest, runs_dir: Path, changes: View | None = None) -> Report:
    """What was set in `changes` replaces that part of each of the experiment's views."""
    experiment = manifest.experiment
    report = Report(
        experiment.title or experiment.name,
        printed=sources_named(experiment.published),
        description=experiment.description,
    )
    records, absent = _records(manifest, runs_dir)
    # They are of the whole experiment, and so stay out of a paper's table, which tells of its own gaps.
    commands = []
    if absent:
        is_mixed = manifest.is_matched and _mixed_precisions(records)
        aim = "train them, and have all in one precision" if is_mixed else "train them"
        commands.append(f"Runs without a readable record: {absent}. To {aim}: {manifest.command_in(runs_dir)}")
    list_gaps = manifest.is_matched and not any("target" in grid for grid in experiment.grids())
    for view in experiment.tables:
        if records and not any(matches(record, view.where) for record in records):
            log.warning("A table of %s is left out, since no run fits its filter.", experiment.name)
            continue
        awaited = awaited_names(experiment, view, records)
        view = view.model_copy(update={"published": view.published and (experiment.published or view.published)})
        view = _changed(view, changes or View())
        if not all(view.where.values()):
            continue
        try:
            part = build_report(
                records,
                view,
                list_gaps=list_gaps,
                order=manifest.methods,
                mixes_precisions=manifest.is_matched,
                awaited=awaited,
            )
        except MixedHardware as reason:
            log.warning("A table of %s is left out. %s", experiment.name, reason)
            continue
        for sheet in part.sheets:
            sheet.notes.extend(_notes_under(sheet, view, manifest, records))
            sheet.commands[:0] = commands
        report.extend(part)
    if not records:
        for note in (*manifest.notes, *commands):
            log.warning("%s", note)
    return report


def awaited_names(experiment: Experiment, view: View, records: Sequence[Record]) -> list[str]:
    """What one of its tables names that may come only with runs that are missing: their options, or the baseline."""
    names = []
    for group in GROUPS:
        if unrun := _without_a_run(group, experiment.values_of(group), records):
            named = [*view.axes, *view.choose, *view.where, view.plot_along, view.baseline]
            names += [name for name in named if name and (name in unrun or name.startswith(f"{group}."))]
    return names


def _notes_under(sheet: Sheet, view: View, manifest: Manifest, records: Sequence[Record]) -> list[str]:
    """Of the runs that it shows, or would."""
    shown = [run for line in sheet.lines for entry in line.entries for run in entry.records]
    unrun = _without_a_run("method", _wanted_by(view, "method", manifest.methods), records)
    if manifest.is_matched:  # otherwise its command may have replaced the file's recipes
        recipes = _wanted_by(view, "recipe", manifest.experiment.values_of("recipe"))
        unrun += [f"recipe={name}" for name in _without_a_run("recipe", recipes, records)]
    return [
        *(manifest.notes if "dataset" in view.axes else ()),
        *([f"No run yet of {listing(unrun, limit=20)}."] if unrun else ()),
        *(_mixed_precisions(shown) if manifest.is_matched else ()),
    ]


def _wanted_by(view: View, key: str, names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name in view.where.get(key, [name])]


def _without_a_run(key: str, names: Sequence[str], records: Sequence[Record]) -> list[str]:
    return [name for name in names if not any(matches(record, {key: [name]}) for record in records)]


def _mixed_precisions(records: Sequence[Record]) -> list[str]:
    reduced = [f"{each.method} on {'+'.join(each.targets)}" for each in records if each.config["precision"] == "bf16"]
    if len(reduced) in (0, len(records)):
        return []
    return [f"These runs are in bf16, and the others in fp32: {listing(dict.fromkeys(reduced), limit=len(reduced))}."]


def _changed(view: View, changes: View) -> View:
    """Filters add to the table's own, which may leave a key no value."""
    narrowed = {key: [v for v in values if v in view.where.get(key, values)] for key, values in changes.where.items()}
    return view.model_copy(update=changes.model_dump(exclude_unset=True) | {"where": view.where | narrowed})


def stored_report(name: str, composer: Composer, runs_dir: Path, changes: View) -> Report:
    """Of the runs that `reproduce` last planned at each budget, and of all others that have the experiment's settings.
    Without any, the published tables alone.
    """
    budgets, own_dirs = changes.where.get("budget"), composer.config_dirs
    stored = [each for each in manifests_of(Path(name).stem, runs_dir) if not budgets or each.budget in budgets]
    if is_a_supplement(stored, runs_dir):
        return joined_report(stored, runs_dir, changes)
    finder = Finder(runs_dir, composer.settings, {path for each in stored for path in each.records()})
    words = ["dgbench", "reproduce", f"experiment={as_value(name)}", *(f"--config-dir={each}" for each in own_dirs)]
    try:
        experiment, manifests = load_experiment(name, own_dirs), []
        for budget in budgets or sorted({"paper", *(each.budget for each in stored)}):
            planned = [each for each in stored if each.budget == budget]
            manifests += _covering(planned, finder.manifest(experiment, budget, words), runs_dir)
    except UserError:
        if not stored:
            raise
        manifests = stored  # these need neither the experiment's file nor its --config-dir
    if manifests:
        return joined_report(manifests, runs_dir, changes)
    absence = f"{runs_dir} has no runs of {experiment.name}. To make them: {command_line(in_runs_dir(words, runs_dir))}"
    if not experiment.published:
        raise UserError(absence)
    log.warning("%s", absence)
    return Report(experiment.title, printed=sources_named(experiment.published))


def _covering(planned: list[Manifest], found: Manifest | None, runs_dir: Path) -> list[Manifest]:
    """The fewest that show every record, of those that were planned and those that were found by their settings."""
    shown = {path for each in planned for path in each.with_stand_ins()}
    if not found or not any((runs_dir / path).is_file() for path in found.records() - shown):
        return planned
    return [found, *(each for each in planned if not each.records() <= found.records())]


def joined_report(manifests: Sequence[Manifest], runs_dir: Path, changes: View) -> Report:
    name = manifests[0].experiment.name
    searches = any(group.searched for each in manifests for group in each.groups)
    if searches and "choose_by" in changes.model_fields_set:
        raise UserError(f"{name} chooses among its trials as its own file says. Set choose_by there, and reproduce it.")
    if changes.where:  # one that the filter leaves empty is no mistake while another has such runs
        fitting = [
            each for each in manifests if any(matches(run, changes.where) for run in _records(each, runs_dir)[0])
        ]
        manifests = fitting or manifests
    report, *others = parts = [experiment_report(each, runs_dir, changes) for each in manifests]
    for manifest, part in zip(manifests, parts, strict=True):
        if not manifest.is_matched and any(each.is_matched and each.budget == manifest.budget for each in manifests):
            for sheet in part.sheets:  # or it would look like the table before it
                sheet.commands.append(f"These are the runs of: {manifest.command_in(runs_dir)}")
    for other in others:
        report.extend(other)
    if not report.all_sheets and not any(_records(each, runs_dir)[0] for each in manifests):
        raise UserError(
            f"{runs_dir} holds no record of {name}, so there is no table. Set runs_dir to where its runs are."
        )
    return report


def save_report(report: Report, folder: Path, bare: bool = False) -> list[Path]:
    """In every format, with its figures."""
    from dgbench.reports.figure import save_figure

    for earlier in folder.glob("tables-[0-9]*.tex"):
        earlier.unlink()
    tables = ["tables.md", "tables.csv", "tables.tex"] if report.all_sheets else []
    paths = [folder / name for name in (*tables, "index.html")]
    files = [file for path in paths for file in save_tables(report, FORMATS[path.suffix], path, bare)]
    return files + [file for name, each in report.figures.items() for file in save_figure(each, folder / name, bare)]


def _records(manifest: Manifest, runs_dir: Path) -> tuple[list[Record], int]:
    """After any choice among trials; and how many could not be read."""
    plain = dict.fromkeys(path for group in manifest.groups if not group.searched for path in group.records)
    groups = [Group(searched=[], records=list(plain)), *(group for group in manifest.groups if group.searched)]
    records, absent = [], 0
    for group in groups:
        found = [record for path in group.records if (record := _record(path, manifest, runs_dir))]
        absent += len(group.records) - len(found)
        records += choose(found, group.searched, manifest.experiment.choose_by) if group.searched else found
    return records, absent


def _record(path: str, manifest: Manifest, runs_dir: Path) -> Record | None:
    """Until a run with the oracle is done, a finished one without it has the same scores under the other rules."""
    files = [manifest.file_of(each, runs_dir) for each in (path, manifest.without_oracle.get(path)) if each]
    found = load_records(file for file in files if file.is_file())
    done = [record for record in found if record.status == "done"]
    return next(iter(done or found), None)
