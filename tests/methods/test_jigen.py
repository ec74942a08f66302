from itertools import combinations

import numpy as np
import pytest
import torch

from dgbench.common.errors import UserError
from dgbench.methods.jigen import distant_orders
from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, inputs_of, pixels, script_draws

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)


def puzzle(image, order, greyed):
    tall, wide = image.shape[1] // 3, image.shape[2] // 3
    places = [(..., slice(r * tall, (r + 1) * tall), slice(c * wide, (c + 1) * wide)) for r, c in np.ndindex(3, 3)]
    result = image.clone()
    for place, source, grey in zip(places, order, greyed, strict=True):
        tile = image[places[source]]
        if grey:
            red, green, blue = (tile[c] * STD[c] + MEAN[c] for c in range(3))
            luma = 0.299 * red + 0.587 * green + 0.114 * blue
            tile = torch.stack([(luma - MEAN[c]) / STD[c] for c in range(3)])
        result[place] = tile
    return result


def test_the_orders_are_the_identity_and_thirty_permutations_far_from_each_other():
    orders = distant_orders(30).tolist()
    assert len(orders) == 31
    assert orders[0] == list(range(9))
    assert all(sorted(order) == list(range(9)) for order in orders)
    # Among 31 random permutations, the nearest two differ in only about four places.
    assert min(sum(a != b for a, b in zip(*pair, strict=True)) for pair in combinations(orders, 2)) >= 7


@pytest.mark.parametrize("size", [(6, 6), (7, 11), (14, 9)])
@pytest.mark.parametrize(("options", "classified"), [({}, [0, 1, 2, 3]), ({"classify_shuffled": False}, [0, 2])])
def test_tiles_are_shuffled_and_greyed_and_a_second_head_names_the_order(monkeypatch, size, options, classified):
    method = build("jigen", pixels, size, options, mean=MEAN, std=STD)
    batch, chosen = batch_of(labels=(0, 1, 2, 1), size=size), [0, 12, 0, 30]
    greyed = np.zeros((4, 9), bool)
    greyed[0, 4] = greyed[1, 0] = greyed[1, 7] = True
    # Image 0 is intact by chance, and image 2 by drawing the identity.
    tosses = [np.array([0.899, 0.901, 0.901, 0.901]), np.where(greyed, 0.099, 0.101)]
    random = script_draws(monkeypatch, method, integers=[np.array([5, 12, 0, 30])], random=tosses)
    puzzles = torch.stack(
        [puzzle(*each) for each in zip(batch.images, distant_orders(30)[chosen], greyed, strict=True)]
    )
    expected = cross_entropy(method.network(puzzles)[classified], batch.labels[classified])
    expected = expected + 0.7 * cross_entropy(method.order_head(puzzles.flatten(1)), chosen)
    seen = inputs_of(method.network.backbone)
    assert_same_loss(method.loss(batch), expected, method)
    torch.testing.assert_close(seen[0], puzzles)
    random.integers.assert_called_once_with(31, size=4)
    assert method.order_head.out_features == 31


def test_too_many_permutations_are_refused():
    with pytest.raises(UserError, match="permutations=1001 is too many"):
        build("jigen", options={"permutations": 1001})
