"""The columns of a report's two DataFrames, and how their lines are read.

Both have: table (a number for each rule, metric and setup), row (a `Row`), rule, metric, target and records.
Scores, one line per seed, add: part, severity, seed, value and problem. A line without records is a gap.
Cells, one line per mean, add: mean, std, error (what std is), n, by_seed, problems, is_summary, any of
part, severity and seed that is on an axis, and what the comparisons in statistics/ find.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import product
from math import sqrt
from statistics import fmean, pstdev, stdev
from typing import Any, NamedTuple

import pandas as pd

from dgbench.reports.records import GROUPS, grouped
from dgbench.reports.rows import AVERAGE, WORST, Row, Setup, Targets
from dgbench.reports.view import View
from dgbench.runs.record import POOLED, Record
from dgbench.runs.rules import Oracle

#: One line of the cells' frame.
Cell = dict[str, Any]
#: By the number of the table that they stand under.
Notes = dict[int, list[str]]


def listed(frame: pd.DataFrame) -> list[Cell]:
    """Each line with its `index`, and with None for what is missing."""
    lines = frame.reset_index().to_numpy(dtype=object, na_value=None)  # type: ignore[arg-type]
    names = ["index", *frame.columns]
    return [dict(zip(names, line, strict=True)) for line in lines]


def with_columns(frame: pd.DataFrame, found: Mapping[Hashable, Mapping[str, Any]]) -> pd.DataFrame:
    """`found` holds the new values of some lines, by their index."""
    return frame.join(pd.DataFrame(list(found.values()), index=list(found), dtype=object))


def value_of(cell: Cell, key: str) -> Any:
    """Of any key that can stand on an axis."""
    row = cell["row"]
    if key in ("rule", "metric", "target", "part", "severity", "seed") and key in cell:
        return cell[key]
    if key == "holdout":
        return row.setup.holdout
    if key == "train_images":
        counts = [record.counts["train"] for record in cell["records"] if "train" in record.counts]
        return round(fmean(counts)) if counts else None
    return row.settings.get(f"{key}.name" if key in GROUPS else key)


#: A metric that comes from the history, and not from the scores.
SECONDS_PER_EPOCH = "seconds_per_epoch"
#: The accuracy on the sources' validation images, at the rule's epoch.
VAL_ACCURACY = "val_accuracy"
LOWER_IS_BETTER = ("calibration_error", SECONDS_PER_EPOCH)


class Problem(NamedTuple):
    #: One word, shown in the cell.
    kind: str
    reason: str


def score_frame(rows: Mapping[Setup, Sequence[Row]], rules: Sequence[str], view: View) -> pd.DataFrame:
    lines = []
    for table, (rule, metric, setup) in enumerate(product(rules, view.metric, rows)):
        columns = setup.in_order({targets for row in rows[setup] for targets in (*row.held_out, *row.expected)})
        for row in rows[setup]:
            keys = {"table": table, "row": row, "rule": rule, "metric": metric}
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
    outcomes = {_outcome(record, rule, metric, part) for record in copies}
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
    scores = [_score(copies, rule, metric, name if len(targets) > 1 else None) for name in targets]
    values = [score["value"] for score in scores]
    if None in values:
        return math.nan
    return max(values) if metric in LOWER_IS_BETTER else min(values)


def _outcome(record: Record, rule: str, metric: str, part: str | None) -> float | Problem:
    if record.status == "running":
        return Problem("unfinished", "still running, or killed; `dgbench runs` says which")
    if record.status != "done":
        return Problem(record.status, f"{record.status}: {record.error}")
    if rule not in record.scores:
        return Problem("unscored", f"no {rule} score")
    if metric == SECONDS_PER_EPOCH:
        return _seconds_per_epoch(record)
    if metric == VAL_ACCURACY:
        return record.scores[rule].val_accuracy
    score = record.scores[rule] if part is None else record.scores[rule].parts.get(part)
    value = score.metrics.get(metric) if score else None
    return Problem("undefined", f"{metric} is undefined") if value is None else value


def _seconds_per_epoch(record: Record) -> float | Problem:
    train = record.config["train"]
    if train.get("steps") or (train.get("patience") and train.get("eval_every")):
        return Problem("undefined", f"{SECONDS_PER_EPOCH} is undefined for a run that may end within an epoch")
    return math.fsum(line["seconds"] or 0 for line in record.history) / (record.history[-1]["epoch"] or 1)


_ROW = ["table", "row", "rule", "metric"]


def cell_frame(scores: pd.DataFrame, view: View, order: Sequence[str]) -> pd.DataFrame:
    """`order` is that of the methods."""
    scores = _with_summaries(scores, view)
    if "seed" in view.axes:
        scores = scores[scores.records.map(bool)]
    cells = scores.groupby([*_ROW, "target", "is_summary", *view.splits], sort=False, as_index=False).agg(
        seeds=("seed", list), outcomes=("value", list), troubles=("problem", list), records=("records", "sum")
    )
    cells = with_columns(cells, {cell["index"]: _over_seeds(cell, view) for cell in listed(cells)})
    cells["rank"] = [order.index(row.method) if row.method in order else len(order) for row in cells.row]
    cells["place"] = cells.groupby("row", sort=False).ngroup()
    cells = cells.sort_values(["table", "rank", "place"], ignore_index=True)
    return cells.drop(columns=["seeds", "outcomes", "troubles", "rank", "place"])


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
        value = worst.highest.where(worst.metric.isin(LOWER_IS_BETTER), worst.lowest)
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


def _over_seeds(cell: Cell, view: View) -> Cell:
    by_seed = {seed: value for seed, value in zip(cell["seeds"], cell["outcomes"], strict=True) if pd.notna(value)}
    problems = {seed: each for seed, each in zip(cell["seeds"], cell["troubles"], strict=True) if pd.notna(each)}
    mean = fmean(by_seed.values()) if by_seed else None
    std = stdev(by_seed.values()) if len(by_seed) > 1 else None
    if std is not None and view.error == "domainbed":
        std = pstdev(by_seed.values()) / sqrt(len(by_seed))
    return {"mean": mean, "std": std, "error": view.error, "n": len(by_seed), "by_seed": by_seed, "problems": problems}
