"""A report's two DataFrames: every seed's score, and the cells that pool the seeds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from statistics import fmean, pstdev, stdev
from typing import Any

import pandas as pd

from dgbench.reports.records import Problem, grouped, lower_is_better, outcome_of, unit_of
from dgbench.reports.rows import AVERAGE, WORST, Row, Setup, Targets
from dgbench.reports.view import SPLITS, View
from dgbench.runs.record import POOLED, Record
from dgbench.runs.selection_rules import Oracle

#: `table` is a number for each rule, metric and setup, and `row` is a `Row`.
_ROW = ["table", "row", "rule", "metric", "lower_is_better"]
#: `error` says what `std` is. `by_seed` and `problems` map seeds. A cell without records is a gap.
#: One that `is_overall` sums up several datasets.
_MEASURED = [
    "target",
    *SPLITS,
    "is_summary",
    "is_overall",
    "mean",
    "std",
    "error",
    "decimals",
    "n",
    "by_seed",
    "problems",
    "records",
]
COMPARED = ["baseline", "difference", "pairs", "ci_low", "ci_high", "p", "q", "gain_from_test_data"]
PUBLISHED = ["published", "published_in", "departures", "difference_from_published"]
#: Of a report's cells. What does not apply to a cell is NaN.
COLUMNS = [*_ROW, "setup", "subject", "method", *_MEASURED, *COMPARED, "explanation", *PUBLISHED]

#: One line of the cells, as `itertuples` gives it.
Cell = Any
#: By the number of the table that they stand under.
Notes = dict[int, list[str]]


def with_runs(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells.records.map(len) > 0]


def values_of(cells: pd.DataFrame, key: str) -> pd.Series:
    """Of any key that can stand on an axis. None where a cell has no such setting."""
    if key in ("rule", "metric", "target", *SPLITS) and key in cells and cells[key].notna().all():
        return cells[key].astype(object)
    return pd.Series([_value(key, *each) for each in zip(cells.row, cells.records, strict=True)], cells.index, object)


def _value(key: str, row: Row, records: Sequence[Record]) -> Any:
    if key == "train_images":
        return _train_images(records)
    if key == "dataset" and row.setup.dataset == "folder":
        return row.subject.removeprefix("folder ")
    if key == "sources" and row.setting(key):
        return "+".join(row.setting(key))
    if key == "sources" and len(row.setup.domains) == 2 and len({each.sources[0] for each in records}) == 1:
        return records[0].sources[0]  # the one that is not held out
    return row.setting(key)


def _train_images(records: Sequence[Record]) -> int | None:
    counts = [record.counts["train"] for record in records if "train" in record.counts]
    return round(fmean(counts)) if counts else None


def score_frame(rows: Mapping[Setup, Sequence[Row]], rules: Sequence[str], view: View) -> pd.DataFrame:
    """A line for each seed of each row and held-out set, with its value or its problem."""
    lines = []
    for table, (rule, metric, setup) in enumerate(product(rules, view.metric, rows)):
        columns = setup.in_order({targets for row in rows[setup] for targets in (*row.held_out, *row.expected)})
        for row in rows[setup]:
            keys = dict(zip(_ROW, (table, row, rule, metric, lower_is_better(metric, row.records[0])), strict=True))
            lines += [keys | line for line in _lines_of(row, columns, rule, metric, view)]
    return pd.DataFrame(lines).astype({"value": float})


def _lines_of(row: Row, columns: Sequence[Targets], rule: str, metric: str, view: View) -> Iterator[dict[str, Any]]:
    runs, seeds = grouped(row.records, lambda record: (tuple(record.targets), record.seed)), row.seeds
    for targets in columns:
        copies = {seed: _preferred(runs.get((targets, seed), []), rule) for seed in seeds}
        column = {"target": row.setup.column_name(targets), "is_own": targets in row.held_out}
        for place, part in _parts(row.setup, targets, [each for own in copies.values() for each in own], view.axes):
            for seed, records in copies.items():
                line = column | place | {"seed": seed, "records": records} | _score(records, rule, metric, part)
                if view.worst:
                    line["worst"] = _worst_domain(records, targets, rule, metric)
                yield line


def _parts(
    setup: Setup, targets: Targets, records: Sequence[Record], axes: Sequence[str]
) -> Iterator[tuple[dict[str, Any], str | None]]:
    """The places on the axes `part` and `severity`, each with its key in a score's parts. The whole comes last."""
    domains = targets if "part" in axes else ()
    severities = []
    if "severity" in axes:
        names = {name for record in records for score in record.scores.values() for name in score.parts}
        endings = {name.rpartition("/")[2] for name in names - set(targets)}
        severities = sorted(int(ending) for ending in endings if ending.isdigit())
    whole = POOLED if len(targets) > 1 else targets[0]
    for domain, severity in product([*domains, None], [*severities, None]):
        place = {"part": setup.column_name([domain]) if domain else POOLED, "severity": severity or POOLED}
        yield place, domain if severity is None else f"{domain or whole}/{severity}"


def _preferred(records: Sequence[Record], rule: str) -> list[Record]:
    """A run repeated with eval.oracle is the same training, not a second one. And a merge whose members were
    trained again replaces the earlier one.
    """
    if len({tuple(record.provenance.get("members", ())) for record in records}) == 1 and "merge" in records[0].config:
        newest = max(records, key=lambda record: record.provenance.get("finished", 0))
        records = [record for record in records if record.run_id == newest.run_id]
    ranked = grouped(records, lambda record: (rule in record.scores, Oracle.name not in record.scores))
    return ranked[max(ranked)] if ranked else []


def _score(copies: Sequence[Record], rule: str, metric: str, part: str | None) -> dict[str, Any]:
    outcomes = {outcome_of(record, rule, metric, part) for record in copies}
    outcome = outcomes.pop() if len(outcomes) == 1 else None
    if isinstance(outcome, Problem):
        return {"value": None, "problem": outcome}
    if len(copies) > 1:
        agreement = "they disagree" if outcome is None else "they agree, and count once"
        reason = f"{len(copies)} records of the run {copies[0].run_id} ({agreement}); delete all but one"
        return {"value": outcome, "problem": Problem("duplicated", reason)}
    return {"value": outcome, "problem": None}


def _worst_domain(copies: Sequence[Record], targets: Targets, rule: str, metric: str) -> float:
    """Among the domains that a run holds out together. NaN unless each has a score."""
    values = [_score(copies, rule, metric, name if len(targets) > 1 else None)["value"] for name in targets]
    if None in values:
        return math.nan
    return max(values) if lower_is_better(metric, copies[0]) else min(values)


def cell_frame(scores: pd.DataFrame, view: View, order: Sequence[str]) -> pd.DataFrame:
    """`order` is that of the methods."""
    scores = _with_summaries(scores, view)
    if "seed" in view.axes:
        scores = with_runs(scores)
    cells = scores.groupby([*_ROW, "target", "is_summary", *view.splits], sort=False, as_index=False).agg(
        seeds=("seed", list), by_seed=("value", list), problems=("problem", list), records=("records", "sum")
    )
    for column in ("by_seed", "problems"):
        cells[column] = pd.Series(map(_by_seed, cells.seeds, cells[column]), cells.index, dtype=object)
    cells = cells.assign(
        mean=[fmean(each.values()) if each else math.nan for each in cells.by_seed],
        std=[spread(list(each.values()), view.error) for each in cells.by_seed],
        error=view.error,
        is_overall=False,
        n=cells.by_seed.map(len),
        setup=[row.setup for row in cells.row],
        subject=[row.subject for row in cells.row],
        method=[row.method for row in cells.row],
        turn=[order.index(row.method) if row.method in order else len(order) for row in cells.row],
        first_seen=cells.row.factorize()[0],
    )
    cells["decimals"] = cells.table.map({table: _decimals(own) for table, own in cells.groupby("table")})
    return cells.sort_values(["table", "turn", "first_seen"], ignore_index=True)


def _decimals(cells: pd.DataFrame) -> int:
    """One for percentages. Anything else gets three digits of its usual size."""
    usual = cells["mean"].abs().median()
    if unit_of(cells.metric.iloc[0], cells.row.iloc[0].records[0]) or not usual > 0:
        return 1
    return max(0, 2 - math.floor(math.log10(usual)))


def number(value: float, cell: Cell, sign: str = "") -> str:
    """With the decimals of that cell, and never as -0.0."""
    return f"{value:{sign}z{',' * (abs(value) >= 10_000)}.{int(cell.decimals)}f}"


def _by_seed(seeds: Sequence[int], values: Sequence[Any]) -> dict[int, Any]:
    return {seed: value for seed, value in zip(seeds, values, strict=True) if pd.notna(value)}


def spread(values: Sequence[float], error: str) -> float:
    if len(values) < 2:
        return math.nan
    return pstdev(values) / math.sqrt(len(values)) if error == "domainbed" else stdev(values)


def _with_summaries(scores: pd.DataFrame, view: View) -> pd.DataFrame:
    """A row is summarised by its average; or in a table of one held-out set, by that one."""
    has_average = scores.table.map(scores[scores.is_own].groupby("table").target.nunique()) > 1
    scores = scores.assign(is_summary=scores.is_own & ~has_average)
    if view.by_part:
        return scores[scores.is_own]
    lines = [scores]
    if has_average.any():
        average = _across_targets(scores[scores.is_own & has_average], "value")
        lines.append(average.assign(target=AVERAGE, value=average["mean"], is_summary=True))
    if view.worst:
        worst = _across_targets(scores[scores.is_own], "worst")
        value = worst.highest.where(worst.lower_is_better, worst.lowest)
        lines.append(worst.assign(target=WORST, value=value, is_summary=False))
    return pd.concat(lines, ignore_index=True)


def _across_targets(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    """For each seed. A gap, unless the row has a sound score for every seed of every held-out set."""
    is_sound = scores[column].notna() & scores.problem.isna() & scores.row.map(lambda row: row.is_complete)
    usable = is_sound.groupby([scores.table, scores.row], sort=False).transform("all")
    records = pd.Series([own if keep else [] for own, keep in zip(scores.records, usable, strict=True)], scores.index)
    scores = scores.assign(value=scores[column].where(usable), records=records)
    return scores.groupby([*_ROW, "seed"], sort=False, as_index=False).agg(
        mean=("value", fmean), lowest=("value", "min"), highest=("value", "max"), records=("records", "sum")
    )
