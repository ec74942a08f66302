import pytest

from dgbench.runs.rules import RULES

HISTORY = [
    {"step": 1, "val_auroc": None, "target_auroc": 50},
    {"step": 2, "val_auroc": 80, "target_auroc": 60},
    {"step": 3, "val_auroc": 80, "target_auroc": 70},
    {"step": 4, "val_auroc": 75, "target_auroc": 70},
]


@pytest.mark.parametrize(("name", "step"), [("source_val", 2), ("last", 4), ("oracle", 3)])
def test_a_rule_selects_by_its_own_column_and_a_tie_goes_to_the_earlier_line(name, step):
    best = None
    for line in HISTORY:
        if RULES[name].prefers(line, best, "auroc"):
            best = line
    assert best["step"] == step


def test_test_data_selects_only_in_a_run_that_asks_for_it():
    assert [name for name, rule in RULES.items() if rule.needs(oracle=False)] == ["source_val", "last"]
    assert all(rule.needs(oracle=True) for rule in RULES.values())
