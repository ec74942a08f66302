import pytest

from dgbench.check import check_method
from dgbench.experiments.conformance import CHECKS
from tests.support.settings import names

COMBINATIONS = ["csu+conststyle", "mixstyle+mixup", "sagnet+conststyle", "random_erase+dropblock+rsc"]
METHODS = [*(name for name in names("method") if name != "l2a_ot"), *COMBINATIONS]
ON_OTHER_LABELS = "suits_its_label_kinds"
MOST_USED = ("erm", "csu+conststyle", "mixup", "cutmix")


@pytest.mark.parametrize("method", METHODS)
def test_on_its_defaults(method):
    check_method(method, only=[check for check in CHECKS if check != ON_OTHER_LABELS])


@pytest.mark.parametrize(
    "method", [name if name in MOST_USED else pytest.param(name, marks=pytest.mark.slow) for name in METHODS]
)
def test_on_the_other_tasks(method):
    check_method(method, only=[ON_OTHER_LABELS])


def test_l2a_ot_with_a_small_generator():
    check_method("l2a_ot", "method.width=4", "method.blocks=1")


@pytest.mark.slow
def test_l2a_ot_on_its_defaults():
    check_method("l2a_ot")
