import numpy as np
import pytest
import torch

from dgbench.methods.dropblock import DropBlock
from tests.support.methods import batch_of, build


def default_layer(passes=0):
    layer = next(each for each in build("dropblock").modules() if isinstance(each, DropBlock))
    for _ in range(passes):
        layer(torch.ones(1, 1, 1, 1))
    return layer


def fix_tosses(monkeypatch, tosses):
    monkeypatch.setattr(torch, "rand", lambda *shape, **_: tosses(shape))


def test_seeds_grow_to_squares_in_all_channels_and_the_batch_is_rescaled_as_a_whole(monkeypatch):
    layer, x = default_layer(passes=99), torch.randn(3, 2, 10, 12)
    tosses, kept = torch.ones(3, 1, 10, 12), torch.ones(3, 1, 10, 12)
    tosses[0, 0, 4, 5] = tosses[1, 0, 0, 11] = tosses[1, 0, 2, 9] = 0
    kept[0, :, 1:8, 2:9] = 0  # 49 locations
    kept[1, :, :6, 6:] = 0  # 36: the second square, clipped, covers the first
    fix_tosses(monkeypatch, tosses.view)
    torch.testing.assert_close(layer(x), x * kept * 360 / (360 - 49 - 36))


@pytest.mark.parametrize(("passes", "rate"), [(0, 0), (1, 0.1 / 99), (33, 0.1 / 3), (99, 0.1), (150, 0.1)])
def test_the_seeds_probability_rises_over_a_hundred_passes(monkeypatch, passes, rate):
    layer, tosses = default_layer(passes), torch.tensor([rate / 49 * 0.999, rate / 49 * 1.001 + 1e-9])
    fix_tosses(monkeypatch, tosses.view)
    assert (layer(torch.ones(2, 1, 1, 1)) == 0).flatten().tolist() == [rate > 0, False]


def test_evaluation_drops_nothing_and_does_not_advance_the_ramp(monkeypatch):
    layer, x = default_layer(passes=50).eval(), torch.randn(2, 2, 8, 8)
    fix_tosses(monkeypatch, torch.zeros)
    assert torch.equal(layer(x), x)
    assert layer.state_dict()["passes"] == 50


def test_blocks_are_dropped_after_the_first_two_stages(monkeypatch):
    size = (64, 64)
    method, plain, batch = build("dropblock", size=size), build("erm", size=size).network, batch_of(size=size)
    method(batch.images)  # the first pass has a rate of 0

    def top_left_corner(shape):
        tosses = np.ones(shape, np.float32)
        tosses[..., 0, 0] = 0
        return torch.from_numpy(tosses)

    def dropped(x):
        kept = torch.ones(x.shape[2:])
        kept[:4, :4] = 0
        return x * kept / kept.mean()

    fix_tosses(monkeypatch, top_left_corner)
    layers = plain.backbone
    expected = plain.head(layers[5:](dropped(layers.stage2(dropped(layers[:4](batch.images))))))
    torch.testing.assert_close(method(batch.images), expected)
