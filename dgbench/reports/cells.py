"""One cell of a table: a score per seed, and what is wrong with the seeds that have none."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dgbench.runs.record import Record

DUPLICATED = "duplicated"
#: A metric that comes from the history, and not from the scores.
SECONDS_PER_EPOCH = "seconds_per_epoch"
#: The accuracy on the sources' validation images, at the rule's epoch.
VAL_ACCURACY = "val_accuracy"
LOWER_IS_BETTER = ("calibration_error", SECONDS_PER_EPOCH)


@dataclass(frozen=True)
class Problem:
    #: One word, shown in the cell.
    kind: str
    reason: str


@dataclass
class Cell:
    values: dict[int, float] = field(default_factory=dict)
    problems: dict[int, Problem] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values.values()) if self.values else None

    @property
    def std(self) -> float | None:
        """The sample deviation, which one seed does not have."""
        return statistics.stdev(self.values.values()) if len(self.values) > 1 else None


def make_cell(records: Sequence[Record], rule: str, metric: str, part: str | None = None) -> Cell:
    """`part` is one of a score's parts, in place of the whole."""
    by_seed = defaultdict(list)
    for record in records:
        by_seed[record.seed].append(record)
    cell = Cell()
    for seed, candidates in sorted(by_seed.items()):
        # A run repeated with eval.oracle is the same training, not a second one.
        best = max(_preference(record, rule) for record in candidates)
        copies = [record for record in candidates if _preference(record, rule) == best]
        outcomes = {_outcome(record, rule, metric, part) for record in copies}
        cell.records += copies
        if len(copies) > 1:
            agreement = "they agree, and count once" if len(outcomes) == 1 else "they disagree"
            reason = f"{len(copies)} records of the run {copies[0].run_id} ({agreement}); delete all but one"
            cell.problems[seed] = Problem(DUPLICATED, reason)
        if len(outcomes) == 1:
            outcome = outcomes.pop()
            if isinstance(outcome, Problem):
                cell.problems[seed] = outcome
            else:
                cell.values[seed] = outcome
    return cell


def across(cells: Sequence[Cell], summary: Callable[[list[float]], float] = statistics.fmean) -> Cell | None:
    """Each seed's summary over the cells. None unless every cell has every seed, and no problem."""
    seeds = cells[0].values.keys()
    if not seeds or any(cell.problems or cell.values.keys() != seeds for cell in cells):
        return None
    values = {seed: summary([cell.values[seed] for cell in cells]) for seed in seeds}
    return Cell(values, records=[record for cell in cells for record in cell.records])


def _preference(record: Record, rule: str) -> tuple[bool, bool]:
    return rule in record.scores, "oracle" not in record.scores


def _outcome(record: Record, rule: str, metric: str, part: str | None) -> float | Problem:
    if record.status == "running":
        return Problem("unfinished", "still running, or killed; `dgbench runs` says which")
    if record.status != "done":
        return Problem(record.status, f"{record.status}: {record.error}")
    if rule not in record.scores:
        return Problem("unscored", f"no {rule} score")
    if metric == SECONDS_PER_EPOCH:
        return statistics.fmean(line["seconds"] or 0 for line in record.history)
    if metric == VAL_ACCURACY:
        return record.scores[rule].val_accuracy
    score = record.scores[rule] if part is None else record.scores[rule].parts.get(part)
    value = score.metrics.get(metric) if score else None
    return Problem("undefined", f"{metric} is undefined") if value is None else value
