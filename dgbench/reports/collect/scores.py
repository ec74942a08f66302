"""Every seed's score, or what is wrong with it, as one DataFrame."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from dgbench.reports.collect.rows import Row
from dgbench.reports.collect.settings import grouped
from dgbench.reports.collect.setups import Setup, Targets
from dgbench.reports.view import View
from dgbench.runs.record import POOLED, Record
from dgbench.runs.rules import Oracle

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
