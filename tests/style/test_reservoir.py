import numpy as np
import pytest
import torch

from dgbench.style import ConstStyle
from dgbench.style.reservoir import Reservoir


def filled(capacity, total, batch):
    """Row i holds i, and has the label i."""
    store = Reservoir(capacity)
    for labels in torch.arange(total).split(batch):
        store.add(labels[:, None].float(), labels)
    return store


def test_a_pacs_epoch_is_kept_whole_by_default():
    rows, _ = filled(ConstStyle(1).store.capacity, total=8400, batch=64).contents()
    np.testing.assert_array_equal(rows[:, 0], np.arange(8400))


def test_memory_stays_bounded_and_labels_stay_with_their_rows():
    store = filled(capacity=50, total=5000, batch=64)
    rows, labels = store.contents()
    assert store.rows.untyped_storage().nbytes() == 50 * 4
    assert len(set(labels)) == 50
    np.testing.assert_array_equal(rows[:, 0], labels)


@pytest.mark.parametrize("batch", [7, 40])
def test_every_row_is_equally_likely_to_be_kept(batch):
    kept = np.zeros(40)
    for seed in range(500):
        torch.default_generator.manual_seed(seed)
        kept[filled(capacity=10, total=40, batch=batch).contents()[1]] += 1
    np.testing.assert_allclose(kept / 500, 0.25, atol=0.075)
    np.testing.assert_allclose(kept.reshape(4, 10).mean(axis=1) / 500, 0.25, atol=0.02)
