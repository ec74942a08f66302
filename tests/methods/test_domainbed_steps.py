"""The steps of DomainBed's algorithms and their successors, each against its equations."""

import copy
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dgbench.methods.domains import ring
from dgbench.methods.fourier_mix import with_mixed_amplitudes
from dgbench.methods.stepping import take_step
from tests.support.methods import (
    assert_descended,
    assert_same_loss,
    batch_of,
    build,
    cross_entropy,
    gradients,
    inputs_of,
    pixels,
    plain_sgd,
    script_draws,
    tiny,
)

SIZE = (2, 2)
DOMAINS = (0, 1, 2, 0, 1, 2)


def linear(name, **options):
    return build(name, pixels, SIZE, options, lr=0.1, weight_decay=0.01), batch_of(domains=DOMAINS, size=SIZE)


def risk(method, batch):
    return cross_entropy(method.network(batch.images), batch.labels)


def moved(method, steps):
    """A copy, with `steps` added to its parameters."""
    other = copy.deepcopy(method)
    for name, step in steps.items():
        other.get_parameter(name).detach().add_(step)
    return other


def fix_the_ring(monkeypatch):
    monkeypatch.setattr("dgbench.methods.domains.host_generator", lambda: Mock(permutation=lambda _: [2, 0, 1]))
    return [(2, 0), (0, 1), (1, 2)]


@pytest.mark.parametrize("name", ["irm", "vrex"])
def test_the_penalty_counts_once_until_the_optimiser_is_reset(name):
    method, batch = linear(name, weight=7.0, anneal=2)
    extras, resets = [], []
    for step in range(4):
        optimisers = Mock()
        extras.append((take_step(method, replace(batch, step=step), optimisers) - risk(method, batch)).item())
        resets.append([call[0] for call in optimisers.mock_calls])
    assert [extra / extras[0] for extra in extras] == pytest.approx([1, 1, 7, 7], rel=1e-2)
    assert resets == [["step"], ["step"], ["reset", "step"], ["step"]]


def test_eqrm_changes_its_optimiser_after_the_burn_in():
    method, batch = linear("eqrm", burn_in=1, lr=0.5)
    before, optimisers = copy.deepcopy(method), plain_sgd(method)
    optimisers.set_learning_rate(1.0)
    method.update(batch, optimisers)
    assert_descended(before, method, gradients(risk(before, batch), before))
    before = copy.deepcopy(method)
    quantile = before.update(replace(batch, step=1), Mock())
    assert quantile > risk(before, batch)
    method.update(replace(batch, step=1), optimisers)
    assert_descended(before, method, {name: each / 2 for name, each in gradients(quantile, before).items()})


@pytest.mark.parametrize("name", ["dann", "cdann"])
@pytest.mark.parametrize(
    ("step", "trained"), [(0, "other"), (1, "network"), (2, "other"), (3, "other"), (4, "network")]
)
def test_the_network_and_the_discriminator_take_turns(name, step, trained):
    method = build(name, tiny, options={"weight": 0.5, "discriminator_steps": 2, "gradient_penalty": 3.0, "width": 8})
    batch, before = replace(batch_of(domains=DOMAINS), step=step), copy.deepcopy(method)
    outputs = before.network.outputs(batch.images)
    shown = outputs.features + (before.class_embedding(batch.labels) if name == "cdann" else 0)
    losses = F.cross_entropy(before.discriminator(shown), batch.domains, reduction="none")
    shares = 1 / (3 * torch.tensor([2, 3, 1, 2, 3, 3])) if name == "cdann" else 1 / 6  # of the labels 0, 1, 2, 0, 1, 1
    (slopes,) = torch.autograd.grad(losses.sum(), shown, create_graph=True)
    confusion = (shares * losses).sum() + 3 * slopes.square().sum(1).mean()
    own_risk = cross_entropy(outputs.logits, batch.labels)
    found = gradients(own_risk - 0.5 * confusion if trained == "network" else confusion + 0 * own_risk, before)
    method.update(batch, plain_sgd(method))
    is_trained = {key: key.startswith("network") == (trained == "network") for key in found}
    assert_descended(before, method, {key: each * is_trained[key] for key, each in found.items()})


def test_a_ring_has_each_source_once_on_either_side_in_an_order_that_varies():
    torch.manual_seed(0)
    batch = batch_of(domains=DOMAINS)
    rings = [[(int(first.domains[0]), int(second.domains[0])) for first, second in ring(batch)] for _ in range(20)]
    assert {frozenset(each) for each in rings} == {
        frozenset([(0, 1), (1, 2), (2, 0)]),
        frozenset([(0, 2), (2, 1), (1, 0)]),
    }


def test_domain_mixup_blends_each_pair_under_one_share(monkeypatch):
    (method, batch), pairs, shares = linear("domain_mixup"), fix_the_ring(monkeypatch), [0.2, 0.5, 0.9]
    random, parts, expected = script_draws(monkeypatch, method, beta=shares), batch.by_domain(), 0
    for (d, e), share in zip(pairs, shares, strict=True):
        logits = method.network(share * parts[d].images + (1 - share) * parts[e].images)
        expected = expected + cross_entropy(logits, parts[d].labels, share, parts[e].labels) / 3
    assert_same_loss(method.loss(batch), expected, method)
    random.beta.assert_called_with(0.2, 0.2)


def test_mldg_adds_the_next_sources_gradient_after_a_fresh_adams_step(monkeypatch):
    (method, batch), pairs = linear("mldg", beta=0.5), fix_the_ring(monkeypatch)
    before, parts, expected = copy.deepcopy(method), batch.by_domain(), {}
    for d, e in pairs:
        inner = copy.deepcopy(before)
        risk(inner, parts[d]).backward()
        torch.optim.Adam(inner.parameters(), lr=0.1, weight_decay=0.01).step()
        for name, after in gradients(risk(inner, parts[e]), inner).items():
            expected[name] = expected.get(name, 0) + (inner.get_parameter(name).grad + 0.5 * after) / 3
    method.update(batch, plain_sgd(method))
    assert_descended(before, method, expected)


def test_fish_keeps_a_share_of_a_step_on_each_source():
    method, batch = linear("fish", meta_lr=0.25)
    before = end = copy.deepcopy(method)
    for part in batch.by_domain():
        end = moved(end, {name: -each for name, each in gradients(risk(end, part), end).items()})
    method.update(batch, plain_sgd(method))
    assert_descended(before, method, {name: (w - end.get_parameter(name)) / 4 for name, w in before.named_parameters()})


@pytest.mark.parametrize("objective", ["erm", "coral"])
def test_sam_steps_with_the_gradient_from_higher_up_any_loss(objective):
    method, batch = build(objective, tiny), batch_of(domains=DOMAINS)
    before, once = copy.deepcopy(method), copy.deepcopy(method)
    slope = gradients(once.loss(batch), once)
    norm = torch.cat([each.flatten() for each in slope.values()]).norm()
    climbed = moved(before, {name: 0.5 * each / norm for name, each in slope.items()})
    build("sam", options={"rho": 0.5}).step(method, batch, plain_sgd(method))
    assert_descended(before, method, gradients(climbed.loss(batch), climbed))
    torch.testing.assert_close(dict(method.named_buffers()), dict(once.named_buffers()))


def test_sam_makes_the_same_draws_in_both_passes():
    method = build("mixup")
    seen = inputs_of(method.network.backbone)
    build("sam").step(method, batch_of(), plain_sgd(method))
    assert torch.equal(*seen)


def test_sam_joins_a_loss_and_refuses_a_method_with_steps_of_its_own(dgbench, small):
    dgbench.train("-m", *small, "method=coral,sam+coral")
    dgbench.train(*small, "method=sam+coral", "method.sam.rho=0")
    losses = {r["config"]["method"].get("sam.rho"): r["history"][-1]["train_loss"] for r in dgbench.records()}
    assert losses[None] == losses[0] != losses[0.05]
    assert "fish takes steps of its own" in dgbench.refused("train", *small, "method=sam+fish")


def test_miro_penalises_the_distance_from_the_initial_maps():
    method, batch = build("miro", tiny, options={"weight": 0.3}).eval(), batch_of()
    maps = {network: [] for network in (method.network, method.initial)}
    for network, seen in maps.items():
        for name in method.names:
            network.backbone.get_submodule(name).register_forward_hook(lambda *call, to=seen: to.append(call[2] + 0))
    loss = method.loss(batch)
    surprises = [
        ((ours - initial).square() / 0.1 + np.log(0.1)).mean() / 2 for ours, initial in zip(*maps.values(), strict=True)
    ]
    assert_same_loss(loss, risk(method, batch) + 0.3 * sum(surprises), method.network)
    assert not any(each.requires_grad for each in method.initial.parameters())


def test_fourier_mix_blends_amplitudes_and_keeps_the_phase():
    images = np.random.default_rng(0).random((2, 3, 5, 7))
    spectra, shares = np.fft.fft2(images), np.array([0.25, 1.0]).reshape(2, 1, 1, 1)
    amplitudes = (1 - shares) * abs(spectra) + shares * abs(spectra[::-1])
    expected = np.fft.ifft2(amplitudes * np.exp(1j * np.angle(spectra))).real
    mixed = with_mixed_amplitudes(torch.tensor(images), torch.tensor([1, 0]), torch.tensor(shares))
    np.testing.assert_allclose(mixed, expected, atol=1e-12)


def test_fourier_mix_adds_images_that_could_be_real_ones():
    batch = batch_of(domains=DOMAINS)
    doubled = build("fourier_mix", mean=(0.5,) * 3, std=(0.25,) * 3).before_step(batch)
    assert torch.equal(doubled.images[:6], batch.images)
    assert doubled.images[6:].abs().max() == 2
    assert (doubled.labels.tolist(), doubled.domains.tolist()) == (2 * batch.labels.tolist(), 2 * list(DOMAINS))


def test_randconv_asks_three_filtered_views_for_one_answer(monkeypatch):
    method, batch = linear("randconv")
    kernels, shares = np.random.default_rng(0).normal(size=(3, 3, 3, 3, 3)), [0.1, 0.5, 1.0]
    random = script_draws(monkeypatch, method, choice=[3] * 3, normal=list(kernels), random=shares)
    filtered = [F.conv2d(batch.images, torch.tensor(kernel).float(), padding=1) for kernel in kernels]
    logits = [method.network(batch.images.lerp(each, share)) for each, share in zip(filtered, shares, strict=True)]
    mean = sum(each.softmax(1) for each in logits) / 3
    divergence = sum(F.kl_div(mean.log(), each.softmax(1), reduction="batchmean") for each in logits) / 3
    assert_same_loss(method.loss(batch), cross_entropy(logits[0], batch.labels) + 10 * divergence, method)
    assert random.normal.call_args.args[1] == pytest.approx(27**-0.5)
