import numpy as np
import pytest
import torch

from dgbench.methods import Batch
from tests.support.methods import batch_of, build, pixels, script_draws

FILL = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)


def erased_boxes(count, size):
    """For each changed image its top, left, height and width, having checked that the change is one filled box."""
    method, labels = build("random_erase", pixels, size), torch.zeros(count, dtype=torch.int64)
    batch, boxes = Batch(torch.full((count, 3, *size), -1.0), labels, labels), []
    for image in method.before_step(batch).images:
        rows, columns = np.nonzero((image != -1).any(0).numpy())
        if len(rows):
            box = image[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            assert (box == FILL).all()
            boxes.append((rows.min(), columns.min(), *box.shape[1:]))
    assert (batch.images == -1).all()
    return np.array(boxes).T


def test_half_of_the_images_get_one_box_placed_anywhere():
    tops, lefts, heights, widths = erased_boxes(2000, (16, 24))
    assert len(tops) == pytest.approx(1000, abs=75)
    for starts, room in [(tops, 16 - heights), (lefts, 24 - widths)]:
        assert ((starts / room).min(), (starts / room).max()) == (0, 1)
        assert (starts / room).mean() == pytest.approx(0.5, abs=0.04)


def test_the_box_is_the_first_of_a_hundred_tries_that_fits(monkeypatch):
    method, batch = build("random_erase", pixels, (10, 20)), batch_of(labels=(0, 0, 0, 0), size=(10, 20))
    # 40% of 200 pixels at a ratio of 3 is 15 high, and does not fit.
    areas, ratios = np.full((4, 100), 0.4), np.full((4, 100), 3.0)
    areas[[0, 3], 1], ratios[[0, 3], 1] = 0.1, 3.0  # √60 × √6.67 rounds to 8 × 3
    areas[:2, 99], ratios[:2, 99] = 0.16, 0.5  # 4 × 8
    tosses = np.array([[0.499], [0.499], [0.499], [0.501]])
    random = script_draws(monkeypatch, method, uniform=[areas, ratios], random=[tosses])
    changed = (method.before_step(batch).images != batch.images).any(1)
    assert [(int(each.any(1).sum()), int(each.any(0).sum())) for each in changed] == [(8, 3), (4, 8), (0, 0), (0, 0)]
    assert [call.args for call in random.uniform.call_args_list] == [(0.02, 0.4, (4, 100)), (0.3, 1 / 0.3, (4, 100))]
