"""Differences from a baseline, paired by seed, and what selecting on test data adds."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from dgbench.reports.cells import Notes
from dgbench.reports.records import counted
from dgbench.reports.rows import Row
from dgbench.runs.record import Record
from dgbench.runs.selection_rules import Oracle, SourceValidation

#: Two seeds leave one degree of freedom, and an interval too wide to mean anything.
LEAST_SEEDS = 3
CONFIDENCE = 0.95
_ROUNDING = 1e-9


def with_differences(cells: pd.DataFrame, baseline: str, metric: str, notes: Notes) -> pd.DataFrame:
    """Adds to the rows' summaries: baseline, difference and pairs; and with a test, ci_low, ci_high, p and q.

    `explanation` is the note that tells how to read them.
    """
    found, explanations = [], {}
    for _, table in cells[cells.is_summary & (cells.n > 0) & (cells.metric == metric)].groupby("table"):
        number, own = table.table.iloc[0], table[table.method == baseline]
        baselines = list(own.row[own.records.map(_has_its_recipes_options).astype(bool)]) or list(own.row)
        partners = [_partner(row, baselines, notes[number]) for row in table.row]
        differences = _paired(table.by_seed, own.set_index("row").by_seed.reindex(partners))
        if differences.empty:
            continue
        tests = _tests(differences)
        means = pd.DataFrame({"difference": differences.map(fmean), "pairs": differences.map(len).astype(object)})
        found.append(means.assign(baseline=baseline).join(tests))
        explanations[number] = f"vs {baseline}: {_explanation(len(tests))}"
        notes[number].append(explanations[number])
    return cells.join(pd.concat(found)).assign(explanation=cells.table.map(explanations)) if found else cells


def with_oracle_gains(cells: pd.DataFrame, splits: Sequence[str], notes: Notes) -> pd.DataFrame:
    """Adds gain_from_test_data to the oracle's summaries."""
    oracle = cells[(cells.rule == Oracle.name) & (cells.n > 0)]
    if oracle.empty:
        return cells
    for table, row in zip(oracle.table, oracle.row, strict=True):
        if row.stand_ins:
            notes[table].append(f"{row.label}: the oracle score is at {row.stand_ins}, not at the row's value.")
    keys, summaries = ["row", "metric", "target", *splits], oracle[oracle.is_summary]
    fair = cells[cells.rule == SourceValidation.name].drop_duplicates(keys)
    gains = _paired(summaries.by_seed, summaries[keys].merge(fair, how="left", on=keys).by_seed)
    return cells.assign(gain_from_test_data=gains.map(fmean))


def _has_its_recipes_options(records: Sequence[Record]) -> bool:
    return not any(key.startswith("method.") for record in records for key in record.provenance.get("changed", ()))


def _partner(row: Row, baselines: Sequence[Row], notes: list[str]) -> Row | None:
    """The baseline's one row, or else the one that shares this row's training settings."""
    if not baselines or row in baselines:
        return None
    if len(baselines) > 1:
        baselines = [other for other in baselines if _training(other) == _training(row)]
    if len(baselines) != 1:
        notes.append(f"{row.label} is not compared: no one baseline shares its training settings.")
        return None
    (other,) = baselines
    if _training(other) != _training(row):
        notes.append(f"{row.label} is compared with {other.label}, which trained otherwise.")
    if other.held_out != row.held_out:
        notes.append(f"{row.label} holds out other domains than the baseline, so it is not compared.")
        return None
    return other


def _training(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.varied.items() if not key.startswith("method.")}


def _paired(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """Of each cell that shares seeds with its partner, the differences. Both hold scores by seed, line for line."""
    differences = [
        [value - other[seed] for seed, value in own.items() if seed in other] if pd.notna(other) else []
        for own, other in zip(ours, theirs, strict=True)
    ]
    return pd.Series(differences, ours.index, dtype=object).loc[[bool(each) for each in differences]]


def _tests(differences: pd.Series) -> pd.DataFrame:
    varies = differences.map(max) - differences.map(min) > _ROUNDING
    testable = differences[varies & (differences.map(len) >= LEAST_SEEDS)]
    if testable.empty:
        return pd.DataFrame()
    from scipy import stats  # it takes a second to load

    tests = [stats.ttest_1samp(each, 0) for each in testable]
    lines = [(*test.confidence_interval(CONFIDENCE), test.pvalue) for test in tests]
    found = pd.DataFrame(lines, testable.index, ["ci_low", "ci_high", "p"])
    return found.assign(q=stats.false_discovery_control(found.p))


def _explanation(tests: int) -> str:
    if not tests:
        return f"the mean difference, paired by seed. A test needs {LEAST_SEEDS} seeds that differ."
    return (
        f"the mean difference and its {CONFIDENCE:.0%} interval, paired by seed, each seed being the mean "
        f"over the held-out domains. q is the paired t-test's p, corrected by Benjamini-Hochberg for "
        f"{counted(tests, 'comparison')}; the interval is not corrected. "
        f"If q is above {1 - CONFIDENCE:.2f}, the difference may be chance."
    )
