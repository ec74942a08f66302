import numpy as np
import pytest
import torch

from dgbench import style

LAYER_NAMES = ("MixStyle", "EFDMix", "PAdaIN", "DSU", "CSU", "ConstStyle")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=LAYER_NAMES)
def make_layer(request):
    """Builds each kind of layer in turn, ready to fire."""

    def make(channels, p=1.0, source=style):
        if request.param != "ConstStyle":
            return getattr(source, request.param)(p=p)
        layer = source.ConstStyle(channels, p=p, capacity=10)
        layer.set_unified(np.linspace(0.5, 1.5, 2 * channels), 0.01 * (np.eye(2 * channels) + 1))
        return layer

    return make


@pytest.fixture
def feature_map():
    """Builds a random map in which each image and channel has its own mean and deviation."""

    def make(batch=6, channels=4, height=5, width=3, dtype=torch.float32):
        per_channel = (batch, channels, 1, 1)
        x = torch.randn(batch, channels, height, width) * (0.5 + torch.rand(per_channel))
        return (x + torch.randn(per_channel)).to(dtype)

    return make


@pytest.fixture
def forward_backward():
    """Returns a layer's output and its input's gradient, under a fixed seed and upstream gradient."""

    def run(layer, x, draws=None):
        torch.manual_seed(1)
        upstream = torch.randn(x.shape)
        x = x.detach().requires_grad_()
        y = layer(x, draws=draws)
        return y.detach(), torch.autograd.grad(y, x, upstream.to(y))[0]

    return run
