import pytest

from dgbench.check import check_method
from tests.support.settings import names

COMBINATIONS = ["csu+conststyle", "mixstyle+mixup", "sagnet+conststyle", "random_erase+dropblock+rsc"]


@pytest.mark.parametrize("method", [*(name for name in names("method") if name != "l2a_ot"), *COMBINATIONS])
def test_on_its_defaults(method):
    check_method(method)


def test_l2a_ot_with_a_small_generator():
    check_method("l2a_ot", "method.width=4", "method.blocks=1")


@pytest.mark.slow
def test_l2a_ot_on_its_defaults():
    check_method("l2a_ot")
