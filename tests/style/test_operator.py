import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dgbench.style import CSU, DSU, MixStyle, restyle
from dgbench.style.operator import statistics


def entangle(mean, std):
    return mean.roll(1, 0) * std + mean.sin(), std.roll(1, 1).square() + mean


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_the_hand_derived_gradient_is_exact(feature_map, memory_format):
    x = feature_map(3, 2, 3, 2, torch.float64).contiguous(memory_format=memory_format)
    assert torch.autograd.gradcheck(lambda x: restyle(x, entangle), x.requires_grad_())


@pytest.mark.parametrize("detach", [False, True])
def test_a_learned_style_gets_its_gradient(feature_map, detach):
    x = feature_map(3, 2, dtype=torch.float64)
    learned = torch.rand(2, 3, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda s: restyle(x, lambda *_: s.unbind(), detach=detach), learned)


def test_dsu_passes_gradcheck(feature_map):
    draws = {"noise_mu": torch.randn(4, 3), "noise_sigma": torch.randn(4, 3)}
    x = feature_map(4, 3, 3, 2, torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: DSU()(x, draws=draws), x)


def test_csu_passes_gradcheck_where_its_axes_cannot_turn(feature_map):
    draws = {"lam": torch.rand(4), "noise_mu": torch.randn(4, 1), "noise_sigma": torch.randn(4, 1)}
    x = feature_map(4, 1, 3, 2, torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: CSU()(x, draws=draws), x)


def test_statistics_are_the_mean_and_the_unbiased_deviation(feature_map):
    x = feature_map()
    mean, std = statistics(x)
    torch.testing.assert_close(mean, x.mean((2, 3)))
    torch.testing.assert_close(std, (x.var((2, 3)) + 1e-6).sqrt())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("kind", "keeps_x"), [(DSU, True), (CSU, True), (MixStyle, False)])
def test_no_big_tensor_but_x_is_kept_for_backward(feature_map, kind, keeps_x, dtype):
    x = feature_map(4, 6, 16, 16, dtype).requires_grad_()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        kind(p=1)(x)
    assert {t.data_ptr() for t in saved if t.numel() >= x.numel()} == ({x.data_ptr()} if keeps_x else set())


@pytest.mark.parametrize("kind", [DSU, CSU, MixStyle])
def test_each_direction_allocates_one_big_tensor(feature_map, kind):
    x = feature_map(4, 6, 16, 16).contiguous(memory_format=torch.channels_last).requires_grad_()
    upstream = torch.randn_like(x)
    big = []  # holding the tensors keeps their addresses from being reused

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.numel() >= x.numel():
                big.append(result)
            return result

    with Watch():
        torch.autograd.grad(kind(p=1)(x), x, upstream)
    assert len({t.data_ptr() for t in big} - {x.data_ptr(), upstream.data_ptr()}) == 2


def test_backward_can_be_repeated_and_leaves_its_inputs_alone(feature_map):
    x, upstream = feature_map().requires_grad_(), feature_map()
    x_before, upstream_before = x.detach().clone(), upstream.clone()
    y = restyle(x, entangle)
    first, second = (torch.autograd.grad(y, x, upstream, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)
    assert torch.equal(x, x_before)
    assert torch.equal(upstream, upstream_before)


@pytest.mark.parametrize("kind", [CSU, MixStyle])  # CSU breaks the graph in the middle of the operator
def test_torch_compile_keeps_the_output_and_gradient(feature_map, forward_backward, kind):
    layer, x = kind(p=1), feature_map(4, 8)
    compiled = torch.compile(layer, backend="aot_eager")
    torch.testing.assert_close(forward_backward(compiled, x), forward_backward(layer, x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_workspace_from_numpy_gives_the_same_result(feature_map, monkeypatch, memory_format):
    x = feature_map(4, 6, 5, 5).contiguous(memory_format=memory_format).requires_grad_()

    def output_and_gradient():
        y = restyle(x, lambda mean, std: (mean * std, std + 1)).relu_()
        assert y.is_contiguous(memory_format=memory_format)
        return y, *torch.autograd.grad(y.square().sum(), x)

    usual = output_and_gradient()
    monkeypatch.setattr("dgbench.style.workspace._LARGE_BYTES", 0)
    assert not output_and_gradient()[0].untyped_storage().resizable()
    torch.testing.assert_close(output_and_gradient(), usual, atol=0, rtol=0)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_second_derivatives_are_right(memory_format):
    torch.manual_seed(0)
    x = torch.randn(2, 2, 3, 3, dtype=torch.float64).contiguous(memory_format=memory_format).requires_grad_()
    gain = torch.rand(2, dtype=torch.float64, requires_grad=True)

    def swapped(x, gain):
        return restyle(x, lambda mean, std: (mean.flip(0), std.flip(0) * gain))

    assert torch.autograd.gradgradcheck(swapped, (x, gain))


def test_second_derivatives_hold_detached_statistics_constant():
    torch.manual_seed(0)
    x = torch.randn(2, 2, 3, 3, dtype=torch.float64, requires_grad=True)
    gain = torch.rand(2, 2, dtype=torch.float64, requires_grad=True)
    mean, std = (each.detach()[..., None, None] for each in (x.mean((2, 3)), (x.var((2, 3)) + 1e-6).sqrt()))

    def penalty_gradients(y):
        (slope,) = torch.autograd.grad(y.tanh().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, gain])

    ours = penalty_gradients(restyle(x, lambda mean, _: (mean, gain), detach=True))
    torch.testing.assert_close(ours, penalty_gradients((x - mean) / std * gain[..., None, None] + mean))
