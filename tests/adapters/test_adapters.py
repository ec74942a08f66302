"""Each adapter against its paper's steps."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dgbench import UserError
from dgbench.adapters.bn import BatchStatistics
from dgbench.adapters.t3a import T3A
from dgbench.adapters.tent import Tent
from tests.support.methods import batch_of, build, pixels


def entropy(logits):
    return torch.special.entr(logits.softmax(1)).sum(1)


def test_bn_takes_each_batchs_statistics_and_carries_nothing_over():
    method, images = build("erm"), batch_of().images
    adapter = BatchStatistics(copy.deepcopy(method).eval())
    adapter(5 * images)
    torch.testing.assert_close(adapter(images), method.train()(images))


def test_tent_answers_before_its_step_and_trains_only_the_norm_layers():
    method = build("erm")
    adapter = Tent(copy.deepcopy(method).eval(), lr=0.1, steps=1)
    norms = [each for module in method.modules() if isinstance(module, nn.BatchNorm2d) for each in module.parameters()]
    optimiser = torch.optim.Adam(norms, 0.1)
    for images in (batch_of().images for _ in range(3)):
        logits = method.train()(images)
        with torch.no_grad():
            torch.testing.assert_close(adapter(images), logits, rtol=1e-2, atol=1e-2)
        optimiser.zero_grad()
        entropy(logits).mean().backward()
        optimiser.step()
    assert torch.equal(adapter.method.network.head.weight, method.network.head.weight)


@pytest.mark.parametrize("most", [1, 3, 100])
@torch.no_grad()
def test_t3a_keeps_each_classs_surest_supports(most):
    method = build("erm", pixels, (2, 2)).eval()
    adapter, head = T3A(method, most), method.network.head
    seen = head.weight.clone()
    for images in (batch_of(size=(2, 2)).images for _ in range(4)):
        seen, centres = torch.cat([seen, images.flatten(1)]), []
        for label in range(3):
            own = seen[head(seen).argmax(1) == label]
            centres.append(F.normalize(F.normalize(own[entropy(head(own)).argsort()[:most]]).sum(0), dim=0))
        torch.testing.assert_close(adapter(images), images.flatten(1) @ torch.stack(centres).T)


def test_a_network_without_norm_layers_is_sent_to_another_adapter():
    method = build("erm", pixels, (2, 2))
    with pytest.raises(UserError, match="Set adapt=tent or t3a"):
        BatchStatistics(method)
    with pytest.raises(UserError, match="Set adapt=t3a"):
        Tent(method, 0.1, 1)
