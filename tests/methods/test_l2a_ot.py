from copy import deepcopy
from itertools import combinations_with_replacement

import pytest
import torch
from torch import nn

from dgbench.common.errors import UserError
from dgbench.methods.l2a_ot import transport_costs
from tests.support.methods import (
    assert_descended,
    batch_of,
    build,
    cross_entropy,
    gradients,
    inputs_of,
    pixels,
    plain_sgd,
)

SMALL = {"width": 4, "blocks": 1}
DOMAINS = (0, 1, 2, 0, 1, 0)


def sinkhorn(here, there):
    """In the log domain and float64, until the plan has both uniform marginals."""
    costs = 1 - torch.cosine_similarity(here.double()[:, None], there.double()[None], dim=2)
    log_plan = -costs
    for _ in range(60):
        log_plan = log_plan.log_softmax(1).log_softmax(0)
    plan = log_plan.exp() / len(there)
    assert (plan.sum(1) - 1 / len(here)).abs().max() < 1e-10
    return (plan * costs).sum().float()


def begin(method, epoch):
    method.train()  # as the loop does
    method.begin_epoch(epoch)


def test_transport_costs_are_those_of_converged_plans_between_each_pair_of_groups():
    torch.manual_seed(0)
    # In two dimensions the costs span 0 to 2, where convergence is slowest.
    here, there = torch.randn(7, 2), torch.randn(5, 2)
    supplies = torch.tensor([[1 / 4] * 4 + [0] * 3, [0] * 4 + [1 / 3] * 3, [0] * 7, [1 / 7] * 7])
    demands = torch.tensor([[1 / 5] * 5, [1 / 2] * 2 + [0] * 3, [1 / 5] * 5, [0] * 5])
    expected = [sinkhorn(here[:4], there).item(), sinkhorn(here[4:], there[:2]).item(), 0, 0]
    assert transport_costs(here, there, supplies, demands).tolist() == pytest.approx(expected, abs=1e-5)


def test_the_generator_and_the_task_network_descend_their_losses():
    mean, std = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
    method = build("l2a_ot", pixels, (8, 8), SMALL, mean=mean, std=std)
    batch = batch_of(domains=DOMAINS, size=(8, 8))
    begin(method, 2)
    nn.init.normal_(method.network.head.weight, std=0.05)  # so that it differs from its judge
    before, (mean, std) = deepcopy(method), torch.tensor([mean, std]).view(2, 3, 1, 1)

    def generate(images, domain):
        wanted = torch.zeros(len(images), 6, 8, 8)
        wanted[:, domain] = 1
        generated = before.generator.layers(torch.cat([(images * std + mean - 0.5) / 0.5, wanted], 1))
        return (generated * 0.5 + 0.5 - mean) / std

    generator_loss, novel, novel_images = 0, [], torch.empty_like(batch.images)
    for k in range(3):
        real, labels = batch.images[batch.domains == k], batch.labels[batch.domains == k]
        novel.append(generate(real, 3 + k))
        novel_images[batch.domains == k] = novel[k].detach()
        generator_loss += cross_entropy(before.class_judge(novel[k]), labels)
        generator_loss += 2 * (generate(novel[k], k) - real).abs().mean()
        generator_loss -= sinkhorn(real.flatten(1), novel[k].flatten(1))
    for first, second in combinations_with_replacement(novel, 2):
        generator_loss -= sinkhorn(first.flatten(1), second.flatten(1)) / 6
    task_loss = sum(cross_entropy(before.network(each), batch.labels) for each in (batch.images, novel_images)) / 2

    torch.testing.assert_close(method.update(batch, plain_sgd(method)), task_loss)
    assert_descended(before.network, method.network, gradients(task_loss, before.network))
    for name, gradient in gradients(generator_loss, before.generator).items():
        old, new = before.generator.get_parameter(name), method.generator.get_parameter(name)
        torch.testing.assert_close(new.grad, gradient, rtol=1e-3, atol=1e-4)
        # Adam's first step is its learning rate times the gradient's sign.
        clear = gradient.abs() > 1e-3
        torch.testing.assert_close((old - new)[clear], 1e-4 * gradient.sign()[clear], rtol=1e-2, atol=0)


def test_the_generators_adam_ignores_the_recipes_schedule():
    optimisers = plain_sgd(build("l2a_ot", options=SMALL))
    optimisers.set_learning_rate(0.5)
    adam = optimisers.optimisers["generator"]
    (group,) = adam.param_groups
    assert (type(adam), group["lr"], group["betas"], group["weight_decay"]) == (torch.optim.Adam, 1e-4, (0.5, 0.999), 0)


def test_the_first_fifth_of_the_epochs_trains_both_classifiers_on_real_images():
    method, batch = build("l2a_ot", options=SMALL), batch_of(domains=DOMAINS)
    before, generated = deepcopy(method), inputs_of(method.generator)
    begin(method, 1)
    method.update(batch, plain_sgd(method))
    for name, labels in [("network", batch.labels), ("domain_judge", batch.domains)]:
        old = getattr(before, name)
        assert_descended(old, getattr(method, name), gradients(cross_entropy(old(batch.images), labels), old))
    assert not generated
    assert build("l2a_ot", options=SMALL, epochs=100).warmup_epochs == 20


def test_the_judges_stay_as_the_warm_up_left_them():
    method, batch = build("l2a_ot", options=SMALL), batch_of(domains=DOMAINS)
    optimisers = plain_sgd(method)
    for epoch in range(4):
        if epoch == 2:
            warmed = deepcopy(method)
        begin(method, epoch)
        method.update(batch, optimisers)
    # The state dicts include BatchNorm's statistics.
    torch.testing.assert_close(method.class_judge.state_dict(), warmed.network.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(method.domain_judge.state_dict(), warmed.domain_judge.state_dict(), rtol=0, atol=0)
    assert not torch.equal(method.network.head.weight, warmed.network.head.weight)


def test_the_default_generator_has_the_published_layers():
    layers = list(build("l2a_ot", pixels).generator.modules())
    convolutions = [
        (type(each), each.in_channels, each.out_channels, each.kernel_size[0], each.stride[0])
        for each in layers
        if isinstance(each, nn.Conv2d | nn.ConvTranspose2d)
    ]
    assert convolutions == [
        (nn.Conv2d, 3 + 6, 64, 7, 1),
        (nn.Conv2d, 64, 128, 4, 2),
        (nn.Conv2d, 128, 256, 4, 2),
        *[(nn.Conv2d, 256, 256, 3, 1)] * 12,
        (nn.ConvTranspose2d, 256, 128, 4, 2),
        (nn.ConvTranspose2d, 128, 64, 4, 2),
        (nn.Conv2d, 64, 3, 7, 1),
    ]
    assert sum(isinstance(each, nn.InstanceNorm2d) for each in layers) == len(convolutions) - 1
    assert isinstance(layers[-1], nn.Tanh)


def test_sides_that_are_no_multiple_of_four_are_kept():
    method, batch = build("l2a_ot", pixels, (9, 14), SMALL), batch_of(domains=DOMAINS, size=(9, 14))
    assert method.translate(batch.images, batch.domains + 3).shape == (6, 3, 9, 14)


def test_a_run_that_would_end_in_the_warm_up_is_refused():
    with pytest.raises(UserError, match="never leave its warm-up"):
        build("l2a_ot", epochs=1)
