"""Method × held-out domain, one table per setup."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from dgbench.errors import listing
from dgbench.reports.cells import DUPLICATED, Cell, across, make_cell
from dgbench.reports.grouping import CHOSEN, OWN_CODE, RowGroup, Setup, by_row, by_setup, code_settings, fixed_sources
from dgbench.reports.sheet import TO_FILL
from dgbench.runs.record import Record

_MAX_EMPTY_COLUMNS = 12
_NEEDLESS_QUOTES = re.compile(r"^(\w+_(?:dir|root)=|dataset\.path=)'([\w./-]+)'$")

Targets = tuple[str, ...]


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


def build_tables(records: Sequence[Record], rule: str, metric: str, *, list_gaps: bool) -> list[Table]:
    """With `list_gaps`, held-out domains that have no run get a column too, and a command that fills it."""
    setups = by_setup(records)
    changed = {setup.dataset for setup in setups if setup.data_version > 1}
    return [
        _table(setup, members, rule, metric, list_gaps, numbered=setup.dataset in changed)
        for setup, members in setups.items()
    ]


def as_text(value: Any) -> str:
    """A setting as it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_settings(values: Mapping[str, Any]) -> list[str]:
    return [f"{key.removeprefix('method.')}={as_text(value)}" for key, value in values.items() if value is not None]


def _table(setup: Setup, records: list[Record], rule: str, metric: str, list_gaps: bool, numbered: bool) -> Table:
    notes = list(dict.fromkeys(note for record in records for note in record.notes))
    if setup.budget != "paper":
        notes.append(f"A reduced budget ({setup.budget}): these scores do not reproduce a paper's.")
    rows, columns = [], {tuple(record.targets) for record in records}
    latest = _latest_code(records, notes)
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
        fillable = group.settings.get(OWN_CODE) == latest.get(group.method)  # no command trains older code
        notes += _row_notes(setup, row, group, expected if list_gaps else sorted(cells), rule, fillable)
        if not list_gaps and 1 < len(cells) < possible:
            notes.append("A row has an average, and a difference from the baseline, only with every held-out set.")

    path = records[0].config["dataset"]["path"]
    name = f"{setup.dataset} {path}" if path and setup.dataset == "folder" else setup.dataset
    version = f" (data version {setup.data_version})" if numbered else ""
    ordered = sorted(columns, key=lambda targets: [setup.domains.index(name) for name in targets])
    return Table(setup, rule, metric, name + version, ordered, rows, notes)


def _latest_code(records: Sequence[Record], notes: list[str]) -> dict[str, str]:
    """Of each of the user's own methods, the version that finished a run last."""
    versions: dict[str, list[str]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.provenance.get("finished", 0)):
        if code := code_settings(record).get(OWN_CODE):
            versions[record.method].append(code)
    notes += [
        f"The code of {method} was edited between runs. {OWN_CODE}={codes[-1]} keeps only the latest."
        for method, codes in versions.items()
        if len(set(codes)) > 1
    ]
    return {method: codes[-1] for method, codes in versions.items()}


def _row_notes(
    setup: Setup, row: Row, group: RowGroup, columns: Sequence[Targets], rule: str, fillable: bool
) -> Iterator[str]:
    seeds = sorted({record.seed for record in group.records})
    to_run: list[tuple[Targets, int]] = []
    absent = []
    for targets in columns:
        cell, column = row.cells.get(targets, Cell()), setup.column_name(targets)
        for seed in seeds:
            if problem := cell.problems.get(seed):
                yield f"{row.label}, {column}, seed {seed}: {problem.reason}."
                if problem.kind not in ("diverged", "undefined", DUPLICATED):
                    to_run.append((targets, seed))
            elif seed not in cell.values:
                absent.append(f"{column} seed {seed}" if len(seeds) > 1 else column)
                to_run.append((targets, seed))
    if absent:
        yield f"{row.label}: no readable record for {listing(absent)}."
    if to_run and CHOSEN in row.settings.values():
        # Another held-out set's choice has validated on this one's images.
        yield f"{TO_FILL} {row.label}, repeat its whole sweep for the missing held-out sets and seeds."
    elif to_run and fillable:
        yield f"{TO_FILL} {row.label}: {_command(group.records[0], to_run, rule)}"
    for record in group.records:
        yield from (
            f"{row.label}, {setup.column_name(record.targets)}, seed {record.seed}: {each}." for each in record.warnings
        )


def _command(record: Record, to_run: Sequence[tuple[Targets, int]], rule: str) -> str:
    """A sweep over the gaps' targets and seeds. Runs that it repeats are skipped."""
    targets = dict.fromkeys(
        "all" if list(each) == record.domains else as_text(each if len(each) > 1 else each[0]) for each, _ in to_run
    )
    seeds = dict.fromkeys(str(seed) for _, seed in to_run)
    replaced = ("target=", "holdout=", "seed=", "rerun=", "eval.oracle=")
    kept = [each for each in record.provenance.get("overrides", []) if not each.startswith(replaced)]
    kept = [_NEEDLESS_QUOTES.sub(r"\1\2", each) for each in kept]
    sweep = ["-m"] if len(targets) * len(seeds) > 1 else []
    oracle = ["eval.oracle=true"] if rule == "oracle" or record.config["eval"]["oracle"] else []
    return shlex.join(
        ["dgbench", "train", *sweep, *kept, *oracle, f"target={','.join(targets)}", f"seed={','.join(seeds)}"]
    )
