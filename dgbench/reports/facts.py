"""Every cell of every table, with all the keys by which it can be arranged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dgbench.reports.cells import LOWER_IS_BETTER, Cell, across, make_cell
from dgbench.reports.grouping import AVERAGE, WORST
from dgbench.reports.tables import Row, Table
from dgbench.reports.view import View
from dgbench.runs.record import POOLED

#: Groups that stand for their name.
GROUPS = ("method", "dataset", "backbone", "augment")


@dataclass(frozen=True)
class Printed:
    """A paper's value."""

    value: float
    source: str
    #: How the runs depart from the paper's. Only without any is a difference shown.
    departures: tuple[str, ...]


@dataclass
class Fact:
    table: Table
    row: Row
    #: The keys that vary within its row: target, and perhaps part, severity or seed.
    place: dict[str, Any]
    #: None where there is no run.
    cell: Cell | None
    #: Whether it stands for its row where the held-out domain is on no axis.
    is_summary: bool
    printed: Printed | None = None
    #: What was worked out from it: as further columns of a table, and of the CSV.
    remarks: dict[str, str] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        if key in self.place:
            return self.place[key]
        if key in ("rule", "metric"):
            return getattr(self.table, key)
        if key == "method":
            return self.row.method
        if key == "holdout":
            return self.table.setup.holdout
        if key == "train_images":
            return self.cell.records[0].counts.get("train") if self.cell and self.cell.records else None
        return self.row.settings.get(f"{key}.name" if key in GROUPS else key)

    @property
    def mean(self) -> float | None:
        return self.cell.mean if self.cell else None


def facts_of(tables: Sequence[Table], view: View) -> list[Fact]:
    facts = [fact for table in tables for fact in _by_target(table, view.worst)]
    if not {"part", "severity"}.isdisjoint(view.axes):
        facts = [each for fact in facts for each in _by_part(fact, view.axes)]
    return [each for fact in facts for each in _by_seed(fact)] if "seed" in view.axes else facts


def _by_target(table: Table, with_worst: bool) -> Iterator[Fact]:
    several = len({targets for row in table.rows for targets in row.cells}) > 1
    for row in table.rows:
        for targets in table.columns:
            cell = row.cells.get(targets)
            yield Fact(table, row, {"target": table.setup.column_name(targets)}, cell, not several and cell is not None)
        if several:
            yield Fact(table, row, {"target": AVERAGE}, row.average, is_summary=True)
        if with_worst:
            yield Fact(table, row, {"target": WORST}, _worst(table, row), is_summary=False)


def _worst(table: Table, row: Row) -> Cell | None:
    """Each seed's worst held-out domain, if the row has every held-out set."""
    if row.average is None and table.setup.holdout < len(table.setup.domains):
        return None
    cells = [
        cell if len(targets) == 1 else make_cell(cell.records, table.rule, table.metric, part)
        for targets, cell in row.cells.items()
        for part in targets
    ]
    return across(cells, max if table.metric in LOWER_IS_BETTER else min)


def _by_part(fact: Fact, axes: Sequence[str]) -> Iterator[Fact]:
    """A pooled score by held-out domain, by severity, or by both. Each axis ends with the whole."""
    if fact.cell is None or fact["target"] in (AVERAGE, WORST):
        return
    records, table = fact.cell.records, fact.table
    targets = records[0].targets
    names = {name for record in records for score in record.scores.values() for name in score.parts}
    severities = sorted({int(end) for name in names - set(targets) if (end := name.rpartition("/")[2]).isdigit()})
    for domain in [*targets * ("part" in axes), None]:
        for severity in [*severities * ("severity" in axes), None]:
            part = domain
            if severity is not None:
                part = f"{domain or (POOLED if len(targets) > 1 else targets[0])}/{severity}"
            place = {"part": table.setup.column_name([domain]) if domain else POOLED, "severity": severity or POOLED}
            place = fact.place | {key: value for key, value in place.items() if key in axes}
            yield Fact(table, fact.row, place, make_cell(records, table.rule, table.metric, part), fact.is_summary)


def _by_seed(fact: Fact) -> Iterator[Fact]:
    cell = fact.cell or Cell()
    for seed in sorted({*cell.values, *cell.problems}):
        own = Cell(
            {seed: cell.values[seed]} if seed in cell.values else {},
            {seed: cell.problems[seed]} if seed in cell.problems else {},
            [record for record in cell.records if record.seed == seed],
        )
        yield Fact(fact.table, fact.row, fact.place | {"seed": seed}, own, fact.is_summary)
