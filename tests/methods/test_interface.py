"""What the loop offers a method, and the two plug-ins that need all of it."""

import copy
import runpy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from dgbench import UserError
from dgbench.check import check_method
from dgbench.methods.combination import through_all_parts
from dgbench.methods.erm import ERM
from dgbench.training.assembly import Assembly
from dgbench.training.device import Runtime
from dgbench.training.optimisers import RecipeOptimisers
from dgbench.training.seeds import reseed
from tests.support.commands import CHECKOUT
from tests.support.methods import assert_descended, batch_of, build, gradients, plain_sgd
from tests.support.settings import run_for, settings_for

EXAMPLES = CHECKOUT / "examples/own_method"


def example(name, **options):
    return runpy.run_path(str(EXAMPLES / f"{name.lower()}.py"))[name](build("erm").context, **options)


@pytest.mark.parametrize("name", ["sam", "irm"])
def test_the_examples_pass_the_checks(name):
    check_method(name, config_dir=EXAMPLES)


def test_sam_steps_from_where_it_was_with_the_gradient_from_uphill():
    method, batch = example("SAM", rho=0.5), batch_of()
    before, uphill = copy.deepcopy(method), copy.deepcopy(method)
    slope = gradients(uphill.loss(batch), uphill)
    norm = torch.cat([each.flatten() for each in slope.values()]).norm()
    for name, parameter in uphill.named_parameters():
        parameter.data += 0.5 * slope[name] / norm
    method.update(batch, plain_sgd(method))
    assert_descended(before, method, gradients(uphill.loss(batch), uphill))


def test_irm_has_the_papers_loss_and_starts_its_optimiser_afresh(dgbench):
    method, batch = example("IRM", weight=7, anneal=2), batch_of(domains=[0, 0, 1, 1, 2, 2])
    optimisers = RecipeOptimisers(method, settings_for().train, Runtime(torch.device("cpu")))
    for step, weight, adams_steps in [(0, 1, 1), (1, 1, 2), (2, 7, 1), (3, 7, 2)]:
        expected = 0
        for images, labels in zip(batch.images.split(2), batch.labels.split(2), strict=True):
            logits = method(images)
            slope = ((logits.softmax(1) - F.one_hot(labels, 3)) * logits).sum(1).mean()
            expected += (F.cross_entropy(logits, labels) + weight * slope**2) / 3
        torch.testing.assert_close(method.update(replace(batch, step=step), optimisers), expected)
        assert optimisers.state()["main/0/step"] == adams_steps


def test_irm_runs_under_a_stock_batch_size_and_its_penalty_is_recorded(dgbench):
    command = ["train", "budget=smoke", "target=chalk", "--config-dir", EXAMPLES, "method=irm"]
    assert "train.batch_per_domain=5" in dgbench.refused(*command)
    assert "penalty" in dgbench.ok(*command, "train.batch_per_domain=5").err
    assert all(line["penalty"] > 0 for line in dgbench.record()["history"])


def test_a_logged_value_is_the_mean_over_the_steps_that_gave_one(dgbench, small, monkeypatch):
    def loss(method, batch):
        if batch.step % 2:
            method.log(odd_step=torch.tensor(batch.step))
        return method.task_loss(batch.images, batch.labels)

    monkeypatch.setattr(ERM, "loss", loss)
    dgbench.train(*small, "method=erm")
    assert [line["odd_step"] for line in dgbench.record()["history"]] == [3, 9, 15]


@pytest.mark.parametrize("name", ["val_accuracy", "epoch", "target_accuracy"])
def test_a_method_cannot_log_over_the_engines_figures(name):
    with pytest.raises(UserError, match=name):
        build("erm").log(**{name: 100.0})


def test_a_method_knows_the_names_and_gets_each_domain_apart(dgbench, small):
    assembly, random = Assembly(run_for(*small, "method=random_erase")), reseed(0, 0)
    method = assembly.method(training=True)
    assert (method.context.class_names, method.context.domain_names) == (("bars", "checks", "rows"), ("a", "b"))
    batch = next(assembly.sources.batches(assembly.sources.epoch_order(method, random), random, first_step=5))
    for whole in (through_all_parts(method, batch), replace(batch, domains=2 * batch.domains)):
        parts = whole.by_domain()
        assert [part.step for part in parts] == [5, 5]
        for domain, part in zip(whole.domains.unique(), parts, strict=True):
            assert torch.equal(part.images, whole.images[whole.domains == domain])
            assert torch.equal(part.labels, whole.labels[whole.domains == domain])
            assert part.domains.unique() == domain


def test_groups_have_their_own_rates_under_the_schedule(monkeypatch):
    method, batch = build("erm"), batch_of()
    network, before = method.network, copy.deepcopy(method)
    groups = [
        {"params": network.backbone.parameters()},
        {"params": network.head.weight, "lr_scale": 10},
        {"params": [network.head.bias], "lr": 0.2},
    ]
    monkeypatch.setattr(method, "parameter_sets", lambda: {"main": groups})
    optimisers = plain_sgd(method)
    optimisers.set_learning_rate(0.5)
    optimisers.step(method.loss(batch))
    rates = {"network.head.weight": 5, "network.head.bias": 0.1}
    slope = gradients(before.loss(batch), before)
    assert_descended(before, method, {name: rates.get(name, 0.5) * each for name, each in slope.items()})
    groups[0]["rate"] = 1
    with pytest.raises(UserError, match="any of lr, lr_scale, weight_decay"):
        plain_sgd(method)


def test_running_out_of_memory_names_the_key(dgbench, small, monkeypatch):
    monkeypatch.setattr(ERM, "loss", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    assert "Lower train.batch_size" in dgbench("train", *small, "method=erm").err
