import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dgbench.data.batches import batches_by_domain, shuffled_batches
from dgbench.data.splits import hold_out_validation, stratified_subset

class_sizes = st.lists(st.integers(1, 60), min_size=1, max_size=6)


def labels_of(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


@given(class_sizes)
def test_validation_is_a_tenth_of_each_class_and_never_trains(sizes):
    labels = labels_of(sizes)
    train, val = hold_out_validation(np.arange(len(labels)), labels)
    assert sorted([*train, *val]) == list(range(len(labels)))
    for label, size in enumerate(sizes):
        assert (labels[train] == label).any()
        assert (labels[val] == label).any() == (size > 1)
        assert abs((labels[val] == label).sum() - size / 10) < 1


@given(class_sizes, st.integers(1, 100))
def test_a_subset_takes_from_each_class_in_turn(sizes, limit):
    labels = labels_of(sizes)
    subset = stratified_subset(np.arange(len(labels)), labels, limit)
    assert len(set(subset)) == min(limit, len(labels))
    counts = np.bincount(labels[subset], minlength=len(sizes))
    assert all(count == size or count >= counts.max() - 1 for count, size in zip(counts, sizes, strict=True))


@given(st.integers(1, 100), st.integers(1, 40))
def test_an_epoch_drops_only_the_last_partial_batch(count, size):
    batches = shuffled_batches(count, size, np.random.default_rng(0))
    assert [len(batch) for batch in batches] == ([size] * (count // size) or [count])
    assert len(set(np.concatenate(batches))) == sum(map(len, batches))


@given(st.lists(st.integers(4, 60), min_size=2, max_size=4))
def test_cross_domain_batches_are_halves_of_two_domains_until_one_runs_out(sizes):
    domains = labels_of(sizes)
    batches = batches_by_domain(domains, 8, 2, np.random.default_rng(0))
    for batch in batches:
        first, second = (set(domains[half]) for half in np.split(batch, 2))
        assert len(first) == len(second) == 1
        assert first != second
    used = np.concatenate(batches)
    assert len(set(used)) == len(used)
    assert min(sizes - np.bincount(domains[used], minlength=len(sizes))) < 4
