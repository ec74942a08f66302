"""Differences from a baseline, paired by seed, and what selecting on test data adds."""

from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from dgbench.reports.cells import Cell, Notes, listed, with_columns
from dgbench.reports.records import as_settings, counted
from dgbench.reports.rows import Row
from dgbench.runs.rules import Oracle, SourceValidation

#: Two seeds leave one degree of freedom, and an interval too wide to mean anything.
LEAST_SEEDS = 3
CONFIDENCE = 0.95
_ROUNDING = 1e-9


def with_differences(cells: pd.DataFrame, baseline: str, metric: str, notes: Notes) -> pd.DataFrame:
    """Adds to the rows' summaries: baseline, difference and pairs; and with a test, ci_low, ci_high, p and q."""
    found = {}
    for _, table in cells[cells.is_summary & (cells.n > 0) & (cells.metric == metric)].groupby("table"):
        members, own_notes = listed(table), notes[table.table.iloc[0]]
        baselines = [cell for cell in members if cell["row"].method == baseline]
        baselines = [cell for cell in baselines if _has_its_recipes_options(cell)] or baselines
        differences = {}
        for cell in members:
            partner = _partner(cell["row"], baselines, own_notes)
            if paired := _differences(cell, partner):
                differences[cell["index"]] = paired
        tests = _tests(differences)
        for index, paired in differences.items():
            found[index] = {"baseline": baseline, "difference": fmean(paired), "pairs": len(paired)}
            found[index] |= tests.get(index, {})
        if differences:
            own_notes.append(f"vs {baseline}: {_explanation(len(tests))}")
    return with_columns(cells, found)


def with_oracle_gains(cells: pd.DataFrame, splits: Sequence[str], notes: Notes) -> pd.DataFrame:
    """Adds gain_from_test_data to the oracle's summaries."""
    keys, found = ("row", "metric", "target", *splits), {}
    fair = {tuple(map(cell.get, keys)): cell for cell in listed(cells[cells.rule == SourceValidation.name])}
    for cell in listed(cells[(cells.rule == Oracle.name) & (cells.n > 0)]):
        if elsewhere := stand_ins(cell["row"]):
            note = f"{cell['row'].label}: the oracle score is at {elsewhere}, not at the row's value."
            notes[cell["table"]].append(note)
        gains = _differences(cell, fair.get(tuple(map(cell.get, keys))))
        if gains and cell["is_summary"]:
            found[cell["index"]] = {"gain_from_test_data": fmean(gains)}
    return with_columns(cells, found)


def stand_ins(row: Row) -> str:
    """The oracle is scored in training, where `selection_X` stands in for the test-time option `X`."""
    others = {key: v for key, v in row.settings.items() if row.settings.get(key.replace(".selection_", "."), v) != v}
    return " ".join(as_settings(others))


def _has_its_recipes_options(cell: Cell) -> bool:
    changed = (key for record in cell["records"] for key in record.provenance.get("changed", ()))
    return not any(key.startswith("method.") for key in changed)


def _partner(row: Row, baselines: Sequence[Cell], notes: list[str]) -> Cell | None:
    """The baseline's one row, or else the one that shares this row's training settings."""
    if not baselines or any(cell["row"] is row for cell in baselines):
        return None
    if len(baselines) > 1:
        baselines = [cell for cell in baselines if _training(cell["row"]) == _training(row)]
    if len(baselines) != 1:
        notes.append(f"{row.label} is not compared: no one baseline shares its training settings.")
        return None
    other = baselines[0]["row"]
    if _training(other) != _training(row):
        notes.append(f"{row.label} is compared with {other.label}, which trained otherwise.")
    if other.held_out != row.held_out:
        notes.append(f"{row.label} holds out other domains than the baseline, so it is not compared.")
        return None
    return baselines[0]


def _training(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.varied.items() if not key.startswith("method.")}


def _differences(cell: Cell, other: Cell | None) -> list[float]:
    others = other["by_seed"] if other else {}
    return [value - others[seed] for seed, value in cell["by_seed"].items() if seed in others]


def _tests(differences: dict[Hashable, list[float]]) -> dict[Hashable, dict[str, float]]:
    testable = {
        key: each for key, each in differences.items() if len(each) >= LEAST_SEEDS and max(each) - min(each) > _ROUNDING
    }
    if not testable:
        return {}
    from scipy import stats  # it takes a second to load

    tests, found = [stats.ttest_1samp(each, 0) for each in testable.values()], {}
    for key, test, q in zip(testable, tests, stats.false_discovery_control([t.pvalue for t in tests]), strict=True):
        low, high = test.confidence_interval(CONFIDENCE)
        found[key] = {"ci_low": float(low), "ci_high": float(high), "p": float(test.pvalue), "q": float(q)}
    return found


def _explanation(tests: int) -> str:
    if not tests:
        return f"the mean difference, paired by seed. A test needs {LEAST_SEEDS} seeds that differ."
    return (
        f"the mean difference and its {CONFIDENCE:.0%} interval, paired by seed, each seed being the mean "
        f"over the held-out domains. q is the paired t-test's p, corrected by Benjamini-Hochberg for "
        f"{counted(tests, 'comparison')}; the interval is not corrected. "
        f"If q is above {1 - CONFIDENCE:.2f}, the difference may be chance."
    )
