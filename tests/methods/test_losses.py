import math

import pytest
import torch

from dgbench.methods import Outputs
from dgbench.methods.base import batch_hard_triplet
from tests.support.methods import assert_same_loss, batch_of, build, cross_entropy, pixels

# 3-4-5 triangles, so that the distances can be read off.
POINTS = torch.tensor([[0.0, 0], [3, 0], [6, 0], [3, 4], [6, 8]])


def soft_margin(positive, negative):
    return math.log(1 + math.exp(positive - negative))


@pytest.mark.parametrize(
    ("labels", "hardest"),
    [
        ((0, 0, 0, 1, 1), [(6, 5), (3, 4), (6, 5), (5, 4), (5, 8)]),
        ((0, 0, 0, 1, 2), [(6, 5), (3, 4), (6, 5), (0, 4), (0, 5)]),
        ((0, 0, 0, 0, 0), [(0, math.inf)] * 5),
    ],
    ids=["two_classes", "lone_images", "no_negative"],
)
def test_the_triplet_loss_compares_the_farthest_positive_with_the_nearest_negative(labels, hardest):
    points = POINTS.clone().requires_grad_()
    losses = batch_hard_triplet(points, torch.tensor(labels))
    assert losses.tolist() == pytest.approx([soft_margin(*pair) for pair in hardest], abs=1e-5)
    losses.sum().backward()
    assert points.grad.isfinite().all()


def test_the_reid_loss_adds_the_triplet_loss_of_the_features_before_the_neck():
    method = build("erm", head="bn_neck", label_smoothing=0.1, triplet=1.0)
    batch, network = batch_of(labels=(0, 1, 2, 0, 1, 2, 0, 1)), method.network
    features, triplets = network.backbone(batch.images), []
    for anchor, label in zip(features, batch.labels, strict=True):
        positive = max((anchor - other).norm() for other in features[batch.labels == label])
        negative = min((anchor - other).norm() for other in features[batch.labels != label])
        triplets.append((1 + (positive - negative).exp()).log())
    logits = network.head(network.neck(features))
    smoothed = 0.9 * cross_entropy(logits, batch.labels) - 0.1 * logits.log_softmax(1).mean()
    assert_same_loss(method.loss(batch), smoothed + sum(triplets) / 8, network.backbone)


# The probabilities are powers of a half, so each −log p is a whole number of bits: (1, 2, 2) and (3, 3, log₂ 4/3).
THIRD = math.log2(4 / 3)


@pytest.mark.parametrize(
    ("context", "bits"),
    [
        ({}, [1, 3]),
        ({"label_smoothing": 0.3}, [0.7 * 1 + 0.1 * 5, 0.7 * 3 + 0.1 * (6 + THIRD)]),
        # Over the batch's mean weight, 2, so that the mean of the losses is a weighted mean.
        ({"class_weights": (1.0, 3.0, 8.0)}, [1 * 1 / 2, 3 * 3 / 2]),
        (
            {"class_weights": (1.0, 3.0, 8.0), "label_smoothing": 0.3},
            [(0.7 * 1 + 0.1 * (1 + 6 + 16)) / 2, (0.7 * 9 + 0.1 * (3 + 9 + 8 * THIRD)) / 2],
        ),
    ],
    ids=["plain", "smoothed", "weighted", "both"],
)
def test_each_images_cross_entropy_follows_the_recipes_weights_and_smoothing(context, bits):
    logits = torch.tensor([[4.0, 2, 2], [1, 1, 6]]).log()
    losses = build("erm", pixels, **context).image_losses(Outputs(logits, logits, logits), torch.tensor([0, 1]))
    assert (losses / math.log(2)).tolist() == pytest.approx(bits, rel=1e-5)


def test_the_triplet_term_is_scaled_by_its_weight():
    outputs = Outputs(POINTS[:2], torch.zeros(2, 2), torch.zeros(2, 3))
    losses = build("erm", pixels, triplet=0.5).image_losses(outputs, torch.tensor([0, 1]))
    assert losses.tolist() == pytest.approx([math.log(3) + 0.5 * soft_margin(0, 3)] * 2)
