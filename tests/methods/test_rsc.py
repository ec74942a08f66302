import math
from collections import OrderedDict

import pytest
import torch
from torch import nn

from dgbench.models.network import Backbone
from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, script_draws

CHANNELS, SIZE = 13, (4, 4)  # ⌈13/3.2⌉ = 5 channels, where 13/3.3 would give 4; ⌈16/3⌉ = 6 locations, and 16/3.2 = 5
LABELS = (0, 1, 2, 0, 1, 2, 0, 1, 2, 0)


def pooled_map(channels=CHANNELS):
    layers = OrderedDict(early=nn.Conv2d(3, 3, 1), last=nn.Conv2d(3, channels, 1))
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten()}
    return Backbone(nn.Sequential(layers), {4: "early", 5: "last"})


def challenged(maps, head, labels, by_location, rank):
    """The masks, and the number of images that keep theirs."""
    masks, falls = torch.ones_like(maps), []
    for z, mask, label in zip(maps.detach(), masks, labels, strict=True):
        gradient = head.weight[label].detach()  # under average pooling, up to the factor 1/HW
        if by_location:
            scores = {(row, column): gradient @ z[:, row, column] for row in range(4) for column in range(4)}
            for row, column in sorted(scores, key=scores.get)[-6:]:
                mask[:, row, column] = 0
        else:
            mask[sorted(range(len(z)), key=lambda c: gradient[c])[-math.ceil(len(z) / 3.2) :]] = 0
        whole, muted = (head(each.mean((1, 2))).softmax(0)[label].item() for each in (z, z * mask))
        falls.append(max(0, whole - muted - 1e-4))
    spared = [image for image, fall in enumerate(falls) if fall <= sorted(falls, reverse=True)[rank]]
    masks[spared] = 1
    return masks, len(maps) - len(spared)


# With 16 channels, 3.2 mutes 5 and 3 would mute 6.
@pytest.mark.parametrize(("coin", "channels"), [(0.499, CHANNELS), (0.501, CHANNELS), (0.501, 16)])
@pytest.mark.parametrize(("epoch", "rank"), [(0, 3), (9, 3), (10, 5), (29, 7), (30, 9), (49, 9)])
def test_the_most_relied_on_features_are_muted_in_the_images_that_lose_most(monkeypatch, coin, channels, epoch, rank):
    method, batch = build("rsc", lambda: pooled_map(channels), SIZE, epochs=50), batch_of(LABELS, size=SIZE)
    script_draws(monkeypatch, method, random=[coin])
    network = method.network
    # With positive maps, muting lowers the true class in nearly every image, so that the rank decides.
    nn.init.constant_(network.backbone.last.bias, 2)
    maps = network.backbone[:2](batch.images)
    masks, count = challenged(maps, network.head, LABELS, by_location=coin < 0.5, rank=rank)
    assert count >= 3
    method.begin_epoch(epoch)
    assert_same_loss(method.loss(batch), cross_entropy(network.head((maps * masks).mean((2, 3))), batch.labels), method)


def test_the_share_grows_every_ten_epochs_up_to_its_cap():
    method, shares = build("rsc", pooled_map, SIZE, epochs=60), []
    for epoch in range(60):
        method.begin_epoch(epoch)
        shares.append(method.share)
    assert shares == pytest.approx([share for share in (0.3, 0.5, 0.7, 0.9, 0.9, 0.9) for _ in range(10)])


def test_a_fall_of_less_than_a_ten_thousandth_mutes_nothing():
    method = build("rsc", pooled_map, SIZE, classes=2)
    with torch.no_grad():
        method.network.head.weight.zero_()[0, 0] = 1
        method.network.head.bias.zero_()
    # Muting channel 0 takes the logit from z to 0, and so the probability down by z/4.
    maps = torch.zeros(10, CHANNELS, *SIZE)
    maps[0, 0], maps[1, 0] = 4 * 1.1e-4, 4 * 0.9e-4
    mask = method.mask(maps, torch.zeros(10, dtype=torch.int64), by_location=False)
    assert (mask == 0).flatten(1).any(1).tolist() == [True] + [False] * 9


def test_probing_for_the_mask_leaves_the_batchnorm_statistics_alone():
    method = build("rsc", options={"position": 3})
    method.loss(batch_of())
    assert {int(each.num_batches_tracked) for each in method.modules() if isinstance(each, nn.BatchNorm2d)} == {1}


def test_it_mutes_a_map_that_an_in_place_activation_follows(dgbench, small):
    arguments = ["backbone=resnet18", "backbone.weights=none", "method=rsc", "method.position=bn1"]
    dgbench.train(*small, *arguments, "train.epochs=1", "train.steps_per_epoch=1")
    assert dgbench.record()["status"] == "done"
