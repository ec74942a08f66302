import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from dgbench.models import winograd
from dgbench.models.winograd import WinogradConv2d, use_winograd

pytestmark = pytest.mark.usefixtures("one_thread")


def pair(inputs=64, outputs=72, **options):
    """A convolution in fp64 as the oracle, and its twin."""
    torch.manual_seed(0)
    conv = nn.Conv2d(inputs, outputs, **{"kernel_size": 3, "padding": 1} | options)
    twin = copy.deepcopy(conv)
    use_winograd(twin)
    return conv.double(), twin


def output_and_gradients(conv, x, grad):
    x = x.to(conv.weight.dtype).requires_grad_()
    y = conv(x)
    return [each.double() for each in (y, *torch.autograd.grad(y, [x, *conv.parameters()], grad.to(y.dtype)))]


def assert_alike(actual, expected, tolerance=1e-5):
    for ours, exact in zip(actual, expected, strict=True):
        assert (ours - exact).norm() <= tolerance * exact.norm()


@pytest.mark.parametrize(("side", "tolerance"), [(3, 3e-6), (4, 3e-6), (6, 1e-5), (7, 3e-5)])
@settings(max_examples=12)
@given(st.integers(1, 9), st.integers(3, 17), st.integers(3, 17), st.booleans(), st.booleans())
def test_output_and_gradients_are_a_convolutions(side, tolerance, batch, height, width, channels_last, bias):
    conv, twin = pair(bias=bias)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x = torch.randn(batch, 64, height, width).relu().contiguous(memory_format=layout)
    grad = torch.randn(batch, 72, height, width)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_is_enough_work", lambda *_: True)
        patch.setattr(winograd, "_tile_side", lambda _: side)
        patch.setattr(winograd, "_images_per_chunk", lambda *_: 2)
        patch.setattr(nn.Conv2d, "_conv_forward", None)  # so that no fallback can pass for it
        actual = output_and_gradients(twin.to(memory_format=layout), x, grad)
    assert_alike(actual, output_and_gradients(conv, x, grad), tolerance)


@pytest.mark.parametrize(
    "options",
    [{"stride": 2}, {"groups": 2}, {"dilation": 2}, {"padding": 0}, {"padding_mode": "reflect"}, {"inputs": 3}],
    ids=str,
)
def test_other_convolutions_are_left_alone(options):
    assert type(pair(**options)[1]) is nn.Conv2d
    assert type(pair()[1]) is WinogradConv2d


def test_a_stride_that_is_set_afterwards_holds():
    _, twin = pair()
    twin.stride = (2, 2)
    assert twin(torch.randn(64, 64, 16, 16)).shape == (64, 72, 8, 8)


def test_second_derivatives_frozen_weights_and_torch_func_work():
    conv, twin = pair(bias=False)
    x = torch.randn(64, 64, 12, 12)

    def derivatives(module, x):
        (first,) = torch.autograd.grad(module(x).square().sum(), x, create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), module.weight)
        (frozen,) = torch.autograd.grad(module.requires_grad_(False)(x).square().sum(), x)
        return second, frozen, torch.func.grad(lambda x: module(x).square().sum())(x.detach())

    assert_alike(derivatives(twin, x.clone().requires_grad_()), derivatives(conv, x.double().requires_grad_()))


def test_autocast_gets_its_usual_convolution():
    with torch.autocast("cpu", torch.bfloat16):
        assert pair()[1](torch.randn(32, 64, 8, 8)).dtype == torch.bfloat16


@pytest.mark.parametrize(("size", "side"), [(56, 7), (7, 7), (24, 6), (4, 4), (3, 3)])
def test_tiles_fit_the_usual_maps(size, side):
    assert winograd._tile_side(torch.empty(64, 1, size, size)) == side
