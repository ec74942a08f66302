import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.data.splits import validate_balanced, validate_by_name


def by_name(groups, labels):
    return validate_by_name([f"p{group}" for group in groups], labels)


@pytest.mark.parametrize("rule", [by_name, validate_balanced])
@given(images=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 3)), min_size=1, max_size=60))
def test_groups_stay_whole_every_class_trains_and_order_is_irrelevant(rule, images):
    groups, labels = np.array(images).T
    held = rule(groups, labels)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)
    assert (rule(groups[::-1], labels[::-1]) == held[::-1]).all()


@pytest.mark.parametrize("rule", [by_name, validate_balanced])
@pytest.mark.parametrize("count", [4, 7, 12, 40])
def test_every_class_with_two_groups_validates(rule, count):
    groups = np.arange(count).repeat(3)
    assert set(groups[rule(groups, groups % 2)] % 2) == {0, 1}


def test_a_tenth_of_many_names_validates_whichever_others_are_present():
    groups = np.arange(2000)
    held = by_name(groups, groups % 2)
    assert 0.08 < held.mean() < 0.12
    assert (by_name(groups[::3], groups[::3] % 2) == held[::3]).all()


def test_the_names_that_validate_never_change():
    groups = np.arange(40)
    assert groups[by_name(groups, groups * 0)].tolist() == [0, 7, 17, 33, 37]


def test_two_lopsided_groups_are_paired_to_balance_each_other():
    counts = [(10, 0), (0, 10), (20, 0), (70, 90)]
    groups, labels = np.array([(g, y) for g, each in enumerate(counts) for y in (0, 1) for _ in range(each[y])]).T
    assert set(groups[validate_balanced(groups, labels)]) == {0, 1}
