from copy import deepcopy

import pytest
import torch
from torch import nn

from dgbench.models import digit_cnn
from tests.support.methods import (
    assert_descended,
    batch_of,
    build,
    cross_entropy,
    gradients,
    inputs_of,
    plain_sgd,
    script_draws,
)

FRONT = 5  # the tiny network's layers up to position 3
FRONT_NORMS = [f"backbone.{name}.{kind}" for name in ("norm", "stage1.1", "stage2.1") for kind in ("weight", "bias")]


# The adversarial gradient's norm is below 0.1 under the first scale, and above it under the second.
@pytest.mark.parametrize(("style_head_scale", "clipped"), [(5, False), (30, True)])
def test_style_adversary_and_content_each_move_their_own_parameters(monkeypatch, style_head_scale, clipped):
    method, batch = build("sagnet", options={"dropout": 0.0}), batch_of(labels=(0, 1, 2, 1))
    partners, shares, donors = [2, 0, 1, 3], [0.9, 0.25, 0.6, 0.1], [1, 3, 0, 2]
    script_draws(monkeypatch, method, permutation=[partners, donors], random=[shares])
    with torch.no_grad():
        method.style_network.head.weight *= style_head_scale
    main, style = deepcopy(method.network), deepcopy(method.style_network)

    x, share = main.backbone[:FRONT](batch.images), torch.tensor(shares).view(4, 1, 1, 1)
    mean, variance = x.mean((2, 3), keepdim=True), x.var((2, 3), keepdim=True)
    content = (x - mean) / (variance + 1e-5).sqrt()
    new_mean, new_variance = (share * each + (1 - share) * each[partners] for each in (mean, variance))
    by_content = main.head(main.backbone[FRONT:](content * (new_variance + 1e-5).sqrt() + new_mean))
    by_style = style.head(style.backbone[FRONT:](content[donors].detach() * (variance + 1e-5).sqrt() + mean))
    content_loss = cross_entropy(by_content, batch.labels)
    adversarial_loss = -0.1 * (by_style.softmax(1) + 1e-5).log().mean()
    adversarial = torch.autograd.grad(adversarial_loss, list(map(main.get_parameter, FRONT_NORMS)), retain_graph=True)
    norm = torch.cat(adversarial).norm().item()
    assert norm > 0.15 if clipped else 0.005 < norm < 0.1
    falls = gradients(content_loss, main)
    for name, gradient in zip(FRONT_NORMS, adversarial, strict=True):
        falls[name] = falls[name] + gradient * min(1, 0.1 / norm)

    torch.testing.assert_close(method.update(batch, plain_sgd(method)), content_loss)
    assert_descended(main, method.network, falls)
    assert_descended(style, method.style_network, gradients(cross_entropy(by_style, batch.labels), style))


@pytest.mark.parametrize("branch", ["network", "style_network"])
def test_half_of_each_heads_features_are_dropped(branch):
    method, features = build("sagnet"), []
    network = getattr(method, branch)
    network.backbone.register_forward_hook(lambda module, inputs, output: features.append(output))
    seen = inputs_of(network.head)
    method.update(batch_of(), plain_sgd(method))
    factors = (seen[0] / features[0])[features[0] > 0]
    assert set(factors.tolist()) == {0, 2}


def test_prediction_is_the_content_branch_without_randomisation():
    method, batch = build("sagnet").eval(), batch_of()
    plain = nn.Sequential(*method.network.backbone, method.network.head)
    assert torch.equal(method(batch.images), plain(batch.images))


def test_without_norm_layers_the_adversary_has_the_first_halfs_biases():
    method = build("sagnet", lambda: digit_cnn.build("digit_cnn", (16, 16), None))
    names = {parameter: name for name, parameter in method.network.backbone.named_parameters()}
    moved = {names[parameter] for parameter in method.parameter_sets()["adversary"]}
    assert moved == {f"conv{block}.bias" for block in (1, 2, 3)}
