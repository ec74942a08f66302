import pytest

from dgbench.runs.selection_rules import RULES
from tests.support.settings import settings_for

HISTORY = [
    {"step": 1, "val_auroc": None, "target_auroc": 50},
    {"step": 2, "val_auroc": 80, "target_auroc": 60},
    {"step": 3, "val_auroc": 80, "target_auroc": 70},
    {"step": 4, "val_auroc": 75, "target_auroc": 70},
]


@pytest.mark.parametrize(("name", "step"), [("source_val", 2), ("last", 4), ("oracle", 3)])
def test_a_rule_selects_by_its_own_column_and_a_tie_goes_to_the_earlier_line(dgbench, name, step):
    settings = settings_for("eval.metric=auroc")
    assert max(HISTORY, key=lambda line: RULES[name].merit(line, settings))["step"] == step
