"""The layers must not wait for the device, nor mix host tensors into its work."""

import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

from dgbench.style import CSU, DSU, ConstStyle, attach


def fake_steps(build, channels=8):
    """Train and evaluate on tensors that have no values, and return the layer and the last gradient."""
    with FakeTensorMode():
        with torch.device("meta"):
            layer = build()
        for _ in range(3):  # enough to overflow ConstStyle's store
            x = torch.randn(6, channels, 4, 4, device="meta", requires_grad=True)
            y = layer(x)
            assert y is not x
            y.relu_().sum().backward()
        layer.eval()(x)
    return layer, x.grad


@pytest.mark.parametrize("channels", [4, 8])
def test_a_step_needs_no_values_on_the_host(make_layer, channels):
    _, gradient = fake_steps(lambda: make_layer(channels), channels)
    assert (gradient.device.type, gradient.shape) == ("meta", (6, channels, 4, 4))


def test_collecting_by_domain_needs_no_values_on_the_host():
    def build():
        layer = ConstStyle(8, p=1, grouping="domain", capacity=10)
        layer.set_unified(np.ones(16), np.eye(16))
        layer.domains = torch.zeros(6, dtype=torch.int64)
        return layer

    layer, _ = fake_steps(build)
    assert (layer.store.seen, len(layer.store)) == (18, 10)


def test_the_check_rejects_a_layer_that_reads_a_value():
    class Peeking(DSU):
        def transform(self, x, draws):
            return x * x.mean().item()

    with pytest.raises(RuntimeError, match="_local_scalar_dense"):
        fake_steps(lambda: Peeking(p=1))


def test_the_check_rejects_a_layer_with_a_stray_host_tensor():
    class Stray(DSU):
        def transform(self, x, draws):
            return x * torch.rand(len(x), 1, 1, 1)

    with pytest.raises(RuntimeError, match="device"):
        fake_steps(lambda: Stray(p=1))


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [4, 16])
def test_cuda_agrees_with_the_cpu(make_layer, feature_map, forward_backward, channels):
    layer, x = make_layer(channels), feature_map(8, channels).contiguous(memory_format=torch.channels_last)
    draws = layer.draw(x, np.random.default_rng(0))
    on_cpu = forward_backward(layer, x, draws)
    on_cuda = forward_backward(layer.cuda(), x.cuda(), draws)
    torch.testing.assert_close(on_cuda, on_cpu, atol=2e-3, rtol=2e-3, check_device=False)


@pytest.mark.gpu
def test_only_csu_waits_for_cuda(make_layer, feature_map):
    layer, x = make_layer(4).cuda(), feature_map().cuda().requires_grad_()
    torch.cuda.set_sync_debug_mode("default" if isinstance(layer, CSU) else "error")
    try:
        for _ in range(3):
            with torch.autocast("cuda", torch.bfloat16):
                y = layer(x.bfloat16())
            y.sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert x.grad.isfinite().all()


@pytest.mark.gpu
def test_conststyle_fitted_on_cuda_gives_the_same_outputs_on_the_cpu(feature_map):
    layer, x = ConstStyle(4, clusters=2), feature_map(batch=64)
    model = attach(nn.Sequential(nn.BatchNorm2d(4)).cuda(), {"0": layer})
    model(x.cuda())
    assert layer.store.rows.is_cuda
    layer.fit()
    on_cuda = model.eval()(x.cuda()).cpu()
    torch.testing.assert_close(model.cpu()(x), on_cuda, atol=1e-4, rtol=1e-4)
