"""Differences from a baseline, paired by seed, and what selecting on test data adds."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from dgbench.reports.cells import Cell
from dgbench.reports.facts import Fact
from dgbench.reports.labels import as_settings

#: Two seeds leave one degree of freedom, and an interval too wide to mean anything.
LEAST_SEEDS = 3
CONFIDENCE = 0.95
_ROUNDING = 1e-9


def compare(facts: Sequence[Fact], baseline: str) -> None:
    """Add the difference to each summary in `facts`, and to its table a note on the method."""
    by_table = defaultdict(list)
    for fact in facts:
        if fact.is_summary and fact.cell and fact.cell.values and len(fact.place) == 1:
            by_table[id(fact.table)].append(fact)
    for members in by_table.values():
        baselines = [fact for fact in members if fact.row.method == baseline]
        baselines = [fact for fact in baselines if _has_its_recipes_options(fact)] or baselines
        pairs = [(fact, _differences(fact.cell, other.cell)) for fact in members for other in _partner(fact, baselines)]
        if pairs := [(fact, differences) for fact, differences in pairs if differences]:
            _test(pairs, baseline)


def add_oracle_gains(facts: Sequence[Fact]) -> None:
    fair = {_position(fact): fact.cell for fact in facts if fact.is_summary and fact["rule"] == "source_val"}
    for fact in (each for each in facts if each["rule"] == "oracle" and each.mean is not None):
        if elsewhere := _stand_ins(fact):
            fact.table.notes.append(f"{fact.row.label}: the oracle score is at {elsewhere}, not at the row's value.")
        if fact.is_summary and (gains := _differences(fact.cell, fair.get(_position(fact)))):
            fact.remarks["gain from test data"] = f"{fmean(gains):+.1f}" + " (see the notes)" * bool(elsewhere)
            fact.figures["gain_from_test_data"] = fmean(gains)


def _stand_ins(fact: Fact) -> str:
    """The oracle is scored in training, where `selection_X` stands in for the test-time option `X`."""
    settings = fact.row.settings
    return " ".join(
        as_settings({key: v for key, v in settings.items() if settings.get(key.replace(".selection_", "."), v) != v})
    )


def _position(fact: Fact) -> tuple[object, ...]:
    return fact.table.setup, fact.row.label, fact["metric"], *fact.place.values()


def _has_its_recipes_options(fact: Fact) -> bool:
    changed = (key for record in (fact.cell or Cell()).records for key in record.provenance.get("changed", ()))
    return not any(key.startswith("method.") for key in changed)


def _partner(fact: Fact, baselines: Sequence[Fact]) -> list[Fact]:
    """The baseline's one row, or else the one that shares this row's training settings."""

    def training(each: Fact) -> dict[str, object]:
        return {key: value for key, value in each.row.varied.items() if not key.startswith("method.")}

    if any(fact is each for each in baselines):
        return []
    fitting = baselines if len(baselines) == 1 else [each for each in baselines if training(each) == training(fact)]
    if baselines and len(fitting) != 1:
        fact.table.notes.append(f"{fact.row.label} is not compared: no one baseline shares its training settings.")
    elif fitting and training(fitting[0]) != training(fact):
        fact.table.notes.append(f"{fact.row.label} is compared with {fitting[0].row.label}, which trained otherwise.")
    if len(fitting) == 1 and fitting[0].row.cells.keys() != fact.row.cells.keys():
        fact.table.notes.append(f"{fact.row.label} holds out other domains than the baseline, so it is not compared.")
        return []
    return list(fitting) if len(fitting) == 1 else []


def _differences(cell: Cell | None, other: Cell | None) -> list[float]:
    return (
        [value - other.values[seed] for seed, value in cell.values.items() if seed in other.values]
        if cell and other
        else []
    )


def _test(pairs: Sequence[tuple[Fact, list[float]]], baseline: str) -> None:
    column, notes = f"vs {baseline}", pairs[0][0].table.notes
    testable = [(fact, each) for fact, each in pairs if len(each) >= LEAST_SEEDS and max(each) - min(each) > _ROUNDING]
    for fact, differences in pairs:
        reason = "too few seeds to tell" if len(differences) < LEAST_SEEDS else "the same for every seed"
        fact.remarks[column] = f"{fmean(differences):+.1f} ({reason})"
        fact.figures |= {"baseline": baseline, "difference": fmean(differences), "pairs": len(differences)}
    if not testable:
        notes.append(f"{column}: the mean difference, paired by seed. A test needs {LEAST_SEEDS} seeds that differ.")
        return
    from scipy import stats

    tests = [stats.ttest_1samp(differences, 0) for _, differences in testable]
    corrected = stats.false_discovery_control([test.pvalue for test in tests])
    for (fact, differences), test, q in zip(testable, tests, corrected, strict=True):
        low, high = map(float, test.confidence_interval(CONFIDENCE))
        fact.remarks[column] = f"{fmean(differences):+.1f} [{low:+.1f}, {high:+.1f}] q={q:.2g}"
        fact.figures |= {"ci_low": low, "ci_high": high, "p": float(test.pvalue), "q": float(q)}
    notes.append(
        f"{column}: the mean difference and its {CONFIDENCE:.0%} interval, paired by seed, each seed being the mean "
        f"over the held-out domains. q is the paired t-test's p, corrected by Benjamini-Hochberg for "
        f"{len(tests)} comparison{'s' * (len(tests) > 1)}; the interval is not corrected."
    )
