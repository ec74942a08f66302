"""Method × held-out domain, one table per setup."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePath
from typing import Any

from dgbench.reports.cells import Cell, across, make_cell
from dgbench.reports.gaps import Targets, fill_command, find_gaps
from dgbench.reports.grouping import OWN_CODE, Setup, by_row, by_setup, edited_methods, fixed_sources
from dgbench.reports.labels import as_settings
from dgbench.runs.record import Record

_MAX_EMPTY_COLUMNS = 12


@dataclass(frozen=True)
class Row:
    method: str
    settings: dict[str, Any]
    varied: dict[str, Any]
    #: By column; absent where there is no run.
    cells: dict[Targets, Cell]
    average: Cell | None

    @property
    def label(self) -> str:
        return " ".join([self.method, *as_settings(self.varied)])


@dataclass(frozen=True)
class Table:
    setup: Setup
    rule: str
    metric: str
    #: The dataset's name, and what tells it from others of that name.
    subject: str
    columns: list[Targets]
    rows: list[Row]
    notes: list[str]
    commands: list[str]


def build_tables(records: Sequence[Record], rule: str, metric: str, *, list_gaps: bool) -> list[Table]:
    """With `list_gaps`, held-out domains that have no run get a column too, and a command that fills it."""
    setups = by_setup(records)
    subjects = _subjects(setups)
    return [_table(setup, subjects[setup], members, rule, metric, list_gaps) for setup, members in setups.items()]


def _subjects(setups: Mapping[Setup, Sequence[Record]]) -> dict[Setup, str]:
    """A folder goes by its name where that is enough, since its path would name the author in a submission."""
    paths = {setup: members[0].config["dataset"]["path"] for setup, members in setups.items()}
    folders = {setup: PurePath(path) for setup, path in paths.items() if path and setup.dataset == "folder"}
    names = Counter(path.name for path in set(folders.values()))
    changed = {setup.dataset for setup in setups if setup.data_version > 1}
    subjects = {}
    for setup in setups:
        words = [setup.dataset]
        if path := folders.get(setup):
            words.append(path.name if path.name and names[path.name] == 1 else str(path))
        if setup.dataset in changed:
            words.append(f"(data version {setup.data_version})")
        subjects[setup] = " ".join(words)
    return subjects


def _table(setup: Setup, subject: str, records: list[Record], rule: str, metric: str, list_gaps: bool) -> Table:
    notes = list(dict.fromkeys(note for record in records for note in record.notes))
    if setup.budget != "paper":
        notes.append(f"A reduced budget ({setup.budget}): these scores do not reproduce a paper's.")
    rows, columns = [], {tuple(record.targets) for record in records}
    commands = []
    latest = edited_methods(records)
    notes += (
        f"The code of {method} was edited between runs. {OWN_CODE}={code} keeps only the latest."
        for method, code in latest.items()
    )
    for group in by_row(records):
        cells = {
            targets: make_cell([record for record in group.records if tuple(record.targets) == targets], rule, metric)
            for targets in {tuple(record.targets) for record in group.records}
        }
        candidates = [name for name in setup.domains if name not in fixed_sources(group.records[0])]
        possible = math.comb(len(candidates), setup.holdout)
        # Empty columns are shown only while they fit a table.
        expected = list(combinations(candidates, setup.holdout)) if possible <= _MAX_EMPTY_COLUMNS else sorted(cells)
        complete = len(cells) == possible > 1
        row = Row(group.method, group.settings, group.varied, cells, across(list(cells.values())) if complete else None)
        rows.append(row)
        columns.update(expected if list_gaps else ())
        gaps = find_gaps(cells, expected if list_gaps else sorted(cells), group, setup)
        notes += gaps.notes(row.label)
        notes += (
            f"{row.label}, {setup.column_name(record.targets)}, seed {record.seed}: {warning}."
            for record in group.records
            for warning in record.warnings
        )
        outdated = group.method in latest and group.settings.get(OWN_CODE) != latest[group.method]
        if gaps.to_run and not outdated:  # no command trains older code
            commands.append(fill_command(row.label, group, gaps.to_run, rule))
        if not list_gaps and 1 < len(cells) < possible:
            notes.append("A row has an average, and a difference from the baseline, only with every held-out set.")

    ordered = sorted(columns, key=lambda targets: [setup.domains.index(name) for name in targets])
    return Table(setup, rule, metric, subject, ordered, rows, notes, commands)
