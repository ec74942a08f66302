"""Methods built from their YAML defaults, on networks small enough to follow by hand."""

import sys
from unittest.mock import Mock

import numpy as np
import torch
from omegaconf import OmegaConf
from torch import nn

from dgbench.common.places import CONFIG_DIR
from dgbench.common.settings import TrainSettings
from dgbench.config.options import method_settings
from dgbench.methods import Batch, Context, Network
from dgbench.methods.combination import build_method
from dgbench.models import timm_backbone, tiny_cnn
from dgbench.models.network import Backbone
from dgbench.training.device import Runtime
from dgbench.training.optimisers import RecipeOptimisers


def tiny():
    return tiny_cnn.build("tiny_cnn", (16, 16), None)


def pixels():
    """A backbone whose features are the pixels, so that a test chooses them."""
    return Backbone(nn.Flatten(), {})


def narrow_resnet18():
    # By default the residual branches start at zero, which would hide whatever happens in them.
    return timm_backbone.build("resnet18", (64, 64), None, channels=(8, 12, 16, 20), zero_init_last=False)


def build(name, backbone=tiny, size=(16, 16), options=None, head="linear", training=True, **context):
    """Seeded, and by default for three classes, three domains and ten epochs."""
    torch.manual_seed(0)
    node = OmegaConf.to_container(OmegaConf.load(CONFIG_DIR / "method" / f"{name}.yaml"))
    context = {"classes": 3, "domains": 3, "epochs": 10} | context
    return build_method(
        method_settings(node | (options or {}), lambda _: {}),
        Context(new_network=lambda outputs: Network("net", backbone(), size, outputs, head), **context),
        training=training,
    )


def batch_of(labels=(0, 1, 2, 0, 1, 1), domains=None, size=(16, 16)):
    """Noise, with channel means and deviations that differ between the images."""
    count = len(labels)
    images = torch.randn(count, 3, *size) * (0.5 + torch.rand(count, 3, 1, 1)) + torch.randn(count, 3, 1, 1)
    return Batch(images, torch.tensor(labels), torch.tensor(domains or [0] * count))


def script_draws(monkeypatch, method, **results):
    """Each named function of the method's host generator gives these results in turn. Returns that generator."""
    random = Mock(wraps=np.random.default_rng(0))
    for name, values in results.items():
        getattr(random, name).side_effect = values
    monkeypatch.setattr(sys.modules[type(method).__module__], "host_generator", lambda: random)
    return random


def inputs_of(module):
    """A list that gains the module's input at each call."""
    seen = []
    module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach().clone()))
    return seen


def cross_entropy(logits, labels, own_share=1.0, other_labels=None):
    """The batch mean, against one-hot labels or a mixture of two."""
    one_hot, share = torch.eye(logits.shape[1]), torch.as_tensor(own_share, dtype=torch.float32).reshape(-1, 1)
    targets = share * one_hot[labels] + (1 - share) * one_hot[labels if other_labels is None else other_labels]
    return -(targets * logits.log_softmax(1)).sum(1).mean()


def gradients(loss, module):
    names, parameters = zip(*module.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, parameters, retain_graph=True), strict=True))


def assert_same_loss(actual, expected, module):
    """In value and in gradient, since a misplaced `detach` changes only the second."""
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(gradients(actual, module), gradients(expected, module), rtol=1e-3, atol=1e-5)


def plain_sgd(method):
    """The loop's own optimisers, set so that a step subtracts the gradient itself."""
    settings = TrainSettings(
        epochs=1, batch_size=1, optimizer="sgd", lr=1.0, momentum=0, weight_decay=0.0, schedule="constant"
    )
    return RecipeOptimisers(method, settings, Runtime(torch.device("cpu")))


def assert_descended(before, after, expected):
    """Each parameter of the module `before` lost its entry of `expected`."""
    falls = {name: old - after.get_parameter(name) for name, old in before.named_parameters()}
    torch.testing.assert_close(falls, expected, rtol=1e-3, atol=1e-5)
