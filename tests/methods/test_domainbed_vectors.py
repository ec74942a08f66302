"""Penalties and their gradients, against those that DomainBed's own steps computed."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dgbench.methods import Batch
from dgbench.methods.eqrm import smoothed_quantile
from tests.support.commands import CHECKOUT
from tests.support.methods import build, pixels

DOMAINS = torch.arange(3).repeat_interleave(8)


def vectors(name):
    file = np.load(CHECKOUT / f"tests/fixtures/reference-vectors/domainbed-{name}.npz")
    return {key: torch.from_numpy(np.array(values)) for key, values in file.items()}


def without_a_network(name, **options):
    """The method, whose images are its features and its logits too."""
    method = build(name, pixels, (1, 1), options)
    method.network.head = nn.Identity()
    return method


def assert_same(loss, inputs, value, gradient):
    """The methods take their penalties in fp32."""
    torch.testing.assert_close(loss.double(), value, rtol=1e-5, atol=1e-7)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs)[0].view_as(gradient), gradient, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "kind"), [("irm", "logit"), ("vrex", "logit"), ("sd", "logit"), ("coral", "feature"), ("mmd", "feature")]
)
def test_the_loss_is_the_mean_risk_and_the_weighted_penalty(name, kind):
    given = vectors(f"{kind}_penalties")
    inputs = given[f"{kind}s"].flatten(0, 1).requires_grad_()
    labels = given.get("labels", DOMAINS).flatten()
    loss = without_a_network(name, weight=3.0).loss(Batch(inputs, labels, DOMAINS, step=500))
    assert_same((loss - F.cross_entropy(inputs, labels)) / 3, inputs, given[name], given[f"grad_{name}"])


def test_groupdro_over_three_steps():
    given = vectors("groupdro")
    method = without_a_network("groupdro", eta=given["eta"].item()).double()
    for step in range(3):
        inputs = given["logits"][step].flatten(0, 1).requires_grad_()
        loss = method.loss(Batch(inputs, given["labels"][step].flatten(), DOMAINS))
        assert_same(loss, inputs, given["loss"][step], given["grad_logits"][step])
        torch.testing.assert_close(method.log_weights.exp(), given["weights"][step])


def test_eqrm_has_domainbeds_value_but_the_true_gradient():
    given = vectors("logit_penalties")
    torch.testing.assert_close(smoothed_quantile(given["risks"], 0.75), given["eqrm"])
    risks = torch.tensor([0.3, 0.5, 1.1], dtype=torch.float64, requires_grad=True)
    assert smoothed_quantile(risks, 0.75).item() == pytest.approx(0.978685, abs=1e-6)
    assert torch.autograd.gradcheck(lambda each: smoothed_quantile(each, 0.75), risks, eps=1e-4, atol=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_eqrm_of_equal_risks_is_their_mean(count):
    risks = torch.full([count], 0.7, requires_grad=True)
    quantile = smoothed_quantile(risks, 0.75)
    assert quantile.item() == pytest.approx(0.7, abs=1e-5)
    assert torch.autograd.grad(quantile, risks)[0].tolist() == pytest.approx([1 / count] * count)
