"""The expected score, its range, and the estimate without labels, on simulated domains whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit

from dgbench.fitting.promise import promise
from dgbench.fitting.search import Trial
from dgbench.tasks.estimates import Estimator


def promised(scores, count=200):
    """`scores` is candidates × domains."""
    trials = [Trial(None, [], [], dict(enumerate(row)), dict.fromkeys(range(len(row)), count)) for row in scores]
    return promise(trials, lambda score: score, in_percent=True)


def test_the_best_of_many_equal_candidates_is_not_promised():
    samples = np.random.default_rng(0).binomial(50, 0.7, (300, 12, 3)) * 2.0
    assert samples.mean(2).max(1).mean() > 75
    assert np.mean([promised(each, 50).expected for each in samples]) == pytest.approx(70, abs=0.6)


# Two domains often agree by luck, and the least deviation that the range then takes makes it hold more often.
@pytest.mark.parametrize(("domains", "most"), [(2, 0.99), (3, 0.97), (6, 0.97)])
def test_the_range_holds_nine_new_domains_in_ten(domains, most):
    random = np.random.default_rng(0)
    scores = random.binomial(200, expit(random.normal(1.5, 0.7, (600, domains + 1)))) / 2
    ranges = [promised([each[1:]]) for each in scores]
    assert 0.87 < np.mean([each.low <= new <= each.high for each, new in zip(ranges, scores[:, 0], strict=True)]) < most


def test_fewer_domains_give_a_wider_range_and_perfect_ones_no_certainty():
    few, many, perfect = promised([[80, 90]]), promised([[80, 90] * 4]), promised([[100, 100, 100]], 30)
    assert few.high - few.low > 2 * (many.high - many.low)
    assert perfect.low < 95 < perfect.expected == perfect.high == 100


def test_a_perfect_domain_does_not_make_the_range_useless():
    assert promised([[98, 100, 85]], 400).low > 33


def site(random, signal, bias=0.0, count=400):
    """Logits that are calibrated, but for a `bias` of the site's toward the first class."""
    labels = np.arange(count) % 4
    logits = signal * (random.normal(size=(count, 4)) + signal * np.eye(4)[labels]) + bias * np.eye(4)[0]
    return logits.astype(np.float32), labels


@pytest.mark.parametrize(
    ("sites", "ways"),
    [
        ([(1, 0), (2, 0), (3, 0), (1.5, 0)], {"confidence", "threshold", "transport"}),
        ([(2, 0), (2, 6), (2, 10), (2, 8)], {"transport"}),  # sure of itself, and wrong
    ],
)
def test_the_estimate_is_chosen_on_held_out_sites_and_holds_at_a_new_one(sites, ways):
    *held_out, (logits, labels) = (site(np.random.default_rng(place), *each) for place, each in enumerate(sites))
    estimator = Estimator.chosen(held_out)
    assert estimator.way in ways
    assert estimator.accuracy(logits) == pytest.approx(100 * np.mean(logits.argmax(1) == labels), abs=8)
    assert estimator.accuracy(logits[::-1].copy()) == pytest.approx(estimator.accuracy(logits), abs=0.5)
    assert estimator.accuracy(logits[:20]) is None
    assert Estimator.chosen(held_out[:1]) is None
