"""What a reader must know of a table's runs, what each row lacks, and the command that fills it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

import pandas as pd

from dgbench.common.errors import IF_OLDER, listing
from dgbench.common.text import as_names, command_line, words_without
from dgbench.reports.cells import Notes
from dgbench.reports.names import pretraining_note
from dgbench.reports.records import CHOSEN, OWN_CODE, Problem, edited_methods, span
from dgbench.reports.rows import Row, Setup, Targets
from dgbench.runs.record import POOLED, Record
from dgbench.runs.selection_rules import Oracle

_PUBLISHED_RECIPES = ("csu_", "conststyle_", "domainbed")
_NOT_CURED_BY_TRAINING = ("diverged", "undefined", "duplicated")
#: These befall whole rows alike, and so get one note for a table.
_SAID_ONCE = ("unscored", "undefined")

#: A held-out set and a seed → what is wrong with its run, or None if it has no record.
Gaps = dict[tuple[Targets, int], Problem | None]


def notes_and_commands(
    scores: pd.DataFrame, setups: Mapping[Setup, Sequence[Record]], list_gaps: bool
) -> tuple[Notes, Notes]:
    notes: Notes = {}
    commands: Notes = {}
    whole = scores[(scores.part == POOLED) & (scores.severity == POOLED)]
    for _, table in whole.groupby("table"):
        number, rule, setup = table.table.iloc[0], table.rule.iloc[0], table.row.iloc[0].setup
        latest = edited_methods(setups[setup])
        notes[number], commands[number] = _setup_notes(setup, setups[setup], latest), []
        lacking: dict[Problem, dict[str, None]] = defaultdict(dict)
        troubled = table.loc[table.value.isna() | table.problem.notna(), ["row", "target", "seed", "problem"]]
        problems = {(row, target, seed): problem for row, target, seed, problem in troubled.to_numpy()}
        for row in table.row.unique():
            gaps = _gaps(row, problems)
            notes[number] += _row_notes(row, gaps)
            for problem in gaps.values():
                if problem and problem.kind in _SAID_ONCE:
                    lacking[problem][row.label] = None
            if not list_gaps and len(row.held_out) > 1 and not row.is_complete:
                notes[number].append(
                    "A row has an average, and a difference from the baseline, only with every held-out set."
                )
            to_run = [run for run, problem in gaps.items() if not problem or problem.kind not in _NOT_CURED_BY_TRAINING]
            provenance = row.records[0].provenance
            if why := provenance.get("outdated"):
                notes[number].append(f"{row.label} {why}")
            is_edited = row.method in latest and row.settings.get(OWN_CODE) != latest[row.method]
            is_unscorable = setup.adapted and rule == Oracle.name
            has_a_command = not (why or is_edited or is_unscorable or provenance.get("imported"))
            if to_run and has_a_command:
                commands[number].append(_fill_command(row, to_run, rule))
                if provenance.get("earlier_defaults") and not setup.recipe.startswith(_PUBLISHED_RECIPES):
                    notes[number].append(IF_OLDER)
        cure = " eval.oracle=true records one." if rule == Oracle.name and not setup.adapted else ""
        for problem, labels in lacking.items():
            notes[number].append(f"{listing(labels, 3)}: {problem.reason}.{cure if problem.kind == 'unscored' else ''}")
        if rule == Oracle.name and scores.rule.nunique() > 1 and table.value.isna().all():
            commands[number] = []  # these runs were made for the other rules, so this is no gap in them
        notes[number] += _warnings(list(table.row.unique()))
    return notes, commands


def _setup_notes(setup: Setup, records: Sequence[Record], latest: Mapping[str, str]) -> list[str]:
    notes = list(dict.fromkeys(note for record in records for note in record.notes))
    if pretraining := pretraining_note(setup.backbone, setup.weights):
        notes.append(pretraining)
    if setup.teacher:
        notes.append(f"It also learnt from {setup.teacher}, whose web-scale data may include the test images.")
    if setup.adapted:
        adapters = listing(dict.fromkeys(record.config["adapt"]["name"] for record in records), 10)
        notes.append(
            f"Test-time adaptation ({adapters}) used the held-out images, though never their labels. "
            "So those scores are not of plain domain generalization."
        )
    if setup.budget != "paper":
        notes.append(f"A reduced budget ({setup.budget}): these scores do not reproduce a paper's.")
    if draws := [record.provenance["draws"] for record in records if "draws" in record.provenance]:
        notes.append(f"Each score was selected among {span(draws)} draws of the settings. DomainBed's table has 20.")
    for method, code in latest.items():
        notes.append(f"The code of {method} was edited between runs. {OWN_CODE}={code} keeps only the latest.")
    return notes


def _gaps(row: Row, problems: Mapping[tuple[Row, str, int], Problem | None]) -> Gaps:
    gaps = {}
    for targets, seed in product(row.expected, row.seeds):
        key = (row, row.setup.column_name(targets), seed)
        if key in problems:
            gaps[targets, seed] = problems[key]
    return gaps


def _row_notes(row: Row, gaps: Gaps) -> list[str]:
    notes, absent = [], []
    for (targets, seed), problem in gaps.items():
        column = row.setup.column_name(targets)
        if not problem:
            absent.append(f"{column} seed {seed}" if len(row.seeds) > 1 else column)
        elif problem.kind not in _SAID_ONCE:
            notes.append(f"{row.label}, {column}, seed {seed}: {problem.reason}.")
    if absent:
        notes.append(f"{row.label}: no run yet, or no readable record, for {listing(absent)}.")
    return notes


def _warnings(rows: Sequence[Row]) -> list[str]:
    """Each once, with the runs that it concerns unless that is all of them."""
    runs = [(row, record) for row in rows for record in row.records]
    concerned = defaultdict(list)
    for row, record in runs:
        for warning in record.warnings:
            concerned[warning].append((row, record))
    return [
        warning if len(own) == len(runs) > 1 else f"{_named(own, runs)}: {warning}"
        for warning, own in concerned.items()
    ]


def _named(runs: Sequence[tuple[Row, Record]], all_runs: Sequence[tuple[Row, Record]]) -> str:
    columns = dict.fromkeys(row.setup.column_name(record.targets) for row, record in runs)
    of_those_columns = sum(row.setup.column_name(record.targets) in columns for row, record in all_runs)
    if len(runs) == of_those_columns > 1:
        return listing(columns)
    names = (f"{row.label}, {row.setup.column_name(record.targets)}, seed {record.seed}" for row, record in runs)
    return listing(names, limit=3, separator="; ")


def _fill_command(row: Row, to_run: Sequence[tuple[Targets, int]], rule: str) -> str:
    """A sweep over the gaps' targets and seeds. Runs that it repeats are skipped."""
    if CHOSEN in row.settings.values() or "merge" in row.settings:
        # Another held-out set's choice has validated on this one's images.
        return f"To fill the row {row.label}, repeat its whole sweep for the missing held-out sets and seeds."
    record = row.records[0]
    targets = dict.fromkeys("all" if list(each) == record.domains else as_names(each) for each, _ in to_run)
    seeds = dict.fromkeys(str(seed) for _, seed in to_run)
    kept = words_without(record.provenance.get("overrides", []), ("target", "holdout", "seed", "rerun", "eval.oracle"))
    sweep = ["-m"] if len(targets) * len(seeds) > 1 else []
    oracle = ["eval.oracle=true"] if rule == Oracle.name or record.config["eval"]["oracle"] else []
    command = ["dgbench", "train", *sweep, *kept, *oracle, f"target={','.join(targets)}", f"seed={','.join(seeds)}"]
    return f"To fill the row {row.label}: {command_line(command)}"
