"""What holds for every layer."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from dgbench.style import CSU, DSU, ConstStyle, EFDMix, MixStyle, PAdaIN, textbook

FORMATS = [torch.contiguous_format, torch.channels_last]


def assert_within(actual, expected, share):
    assert (actual.double() - expected).abs().max() <= share * expected.abs().max()


def fixed_draws(layer, x):
    return layer.draw(x, np.random.default_rng(0))


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize(("batch", "channels"), [(12, 5), (5, 12), (6, 6)])
def test_tuned_and_textbook_agree_under_one_seed(
    make_layer, feature_map, forward_backward, batch, channels, memory_format
):
    x = feature_map(batch, channels, dtype=torch.float64).contiguous(memory_format=memory_format)
    tuned = forward_backward(make_layer(channels), x)
    plain = forward_backward(make_layer(channels, source=textbook), x)
    assert not torch.allclose(tuned[0], x)
    for actual, expected in zip(tuned, plain, strict=True):
        assert_within(actual, expected, 1e-5)


def test_the_seed_alone_decides_the_draws(make_layer, feature_map):
    layer, x = make_layer(4, p=0.5), feature_map()

    def outputs(seed):
        torch.manual_seed(seed)
        return torch.stack([layer(x) for _ in range(8)])

    assert torch.equal(outputs(3), outputs(3))
    assert not torch.equal(outputs(3), outputs(4))


@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_it_fires_with_probability_p(make_layer, feature_map, p):
    layer, x = make_layer(4, p=p), feature_map()
    share = np.mean([layer(x) is not x for _ in range(200)])
    assert share == pytest.approx(p, abs=0.1 if 0 < p < 1 else 0)


@pytest.mark.parametrize("kind", [MixStyle, EFDMix, PAdaIN, DSU, CSU])
def test_evaluation_is_the_identity(feature_map, kind):
    x = feature_map()
    assert kind(p=1).eval()(x) is x


def test_given_draws_fire_whatever_the_mode_and_p(make_layer, feature_map):
    x = feature_map()
    draws = fixed_draws(make_layer(4), x)
    as_arrays = {name: np.asarray(value) for name, value in draws.items()}
    as_tensors = {name: torch.as_tensor(value) for name, value in draws.items()}
    y = make_layer(4, p=0).eval()(x, draws=as_arrays)
    assert torch.equal(y, make_layer(4)(x, draws=as_tensors))
    assert not torch.allclose(y, x)


@pytest.mark.parametrize("channels", [3, 9])
@pytest.mark.parametrize("case", ["one image", "constant channel", "dead channel", "all dead", "identical"])
def test_degenerate_batches_stay_finite(make_layer, feature_map, forward_backward, case, channels):
    x = feature_map(1 if case == "one image" else 6, channels)
    if case == "constant channel":
        x[:, 1] = 7.3
    elif case == "dead channel":
        x[:, 1] = 0
    elif case == "all dead":
        x.zero_()
    elif case == "identical":
        x[1:] = x[0]
    layer = make_layer(channels)
    y, gradient = forward_backward(layer, x)
    assert y.isfinite().all()
    assert gradient.isfinite().all()
    assert getattr(layer, "failures", 0) == 0


@pytest.mark.parametrize("shape", [(6, 4, 1, 1), (0, 4, 3, 3)])
def test_maps_without_statistics_pass_through(make_layer, shape):
    x = torch.randn(shape)
    assert make_layer(4)(x) is x
    assert make_layer(4).eval()(x) is x


def test_one_image_passes_through_all_but_conststyle(make_layer, feature_map):
    layer, x = make_layer(4), feature_map(batch=1)
    assert (layer(x) is x) != isinstance(layer, ConstStyle)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_wide_features_keep_their_dtype_and_format(make_layer, feature_map, forward_backward, dtype, memory_format):
    x = (400 * feature_map(6, 8, 8, 8)).to(dtype).contiguous(memory_format=memory_format)
    layer = make_layer(8).to(dtype)
    draws = fixed_draws(layer, x)
    y, gradient = forward_backward(layer, x, draws)
    exact_y, exact_gradient = forward_backward(make_layer(8, source=textbook), x.double(), draws)
    assert (y.dtype, y.stride()) == (dtype, x.stride())
    assert_within(y, exact_y, 0.01)
    assert_within(gradient, exact_gradient, 0.02)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("channels", [4, 16])
def test_a_large_mean_does_not_cancel_a_small_deviation(
    make_layer, feature_map, forward_backward, channels, memory_format
):
    x = (100 + 0.1 * feature_map(8, channels, 32, 32)).contiguous(memory_format=memory_format)
    draws = fixed_draws(make_layer(channels), x)
    y, gradient = forward_backward(make_layer(channels), x, draws)
    exact_y, exact_gradient = forward_backward(make_layer(channels, source=textbook), x.double(), draws)
    # Measured against the variation, beside which the mean of 100 would hide any error.
    assert_within(y - exact_y.mean(), exact_y - exact_y.mean(), 0.002)
    assert_within(gradient, exact_gradient, 0.01)


def test_autocast_changes_nothing(make_layer, feature_map):
    layer, x = make_layer(8), feature_map(6, 8)
    torch.manual_seed(1)
    expected = layer(x)
    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer(x), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_in_place_relu_may_follow(make_layer, feature_map, dtype):
    def gradient(inplace):
        torch.manual_seed(1)
        x = feature_map(dtype=dtype).requires_grad_()
        return torch.autograd.grad(nn.ReLU(inplace)(make_layer(4)(x)).sum(), x)[0]

    assert torch.equal(gradient(inplace=True), gradient(inplace=False))


def test_a_sliced_input_gives_the_result_of_its_copy(make_layer, feature_map, forward_backward):
    x = feature_map(6, 8, 6, 6)[:, ::2, 1:, ::2]
    torch.testing.assert_close(forward_backward(make_layer(4), x), forward_backward(make_layer(4), x.clone()))


@pytest.mark.parametrize("kind", [MixStyle, EFDMix])
@pytest.mark.parametrize("batch", [2, 7, 8])
def test_crossdomain_partners_come_from_the_other_half(feature_map, kind, batch):
    perm = fixed_draws(kind(mix="crossdomain"), feature_map(batch))["perm"]
    half = batch // 2
    assert sorted(perm) == list(range(batch))
    assert (perm[:half] >= batch - half).all()
    assert (perm[-half:] < half).all()


@pytest.mark.parametrize("kind", [MixStyle, EFDMix, CSU])
def test_lam_follows_beta_of_alpha(kind):
    lam = fixed_draws(kind(alpha=0.3), torch.empty(20_000, 1, 1, 2))["lam"]
    assert lam.mean() == pytest.approx(0.5, abs=0.01)
    assert lam.var() == pytest.approx(1 / (4 * (2 * 0.3 + 1)), rel=0.02)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DSU(p=1.5), "p is 1.5; give a number from 0 to 1"),
        (lambda: PAdaIN(p=float("nan")), "p is nan"),
        (lambda: CSU(alpha=0), "alpha is 0; give a finite number above 0"),
        (lambda: MixStyle(mix="cross"), "choose from 'random', 'crossdomain'"),
        (lambda: ConstStyle(0), "channels is 0"),
        (lambda: ConstStyle(4, clusters=2.5), "clusters is 2.5; give a whole number"),
        (lambda: ConstStyle(4, alpha=-1), "alpha is -1"),
        (lambda: ConstStyle(4, strength="half"), "strength is 'half'"),
        (lambda: ConstStyle(4, grouping="class"), "choose from 'mixture', 'domain'"),
        (lambda: ConstStyle(4, average="median"), "choose from 'mean', 'barycentre'"),
        (lambda: ConstStyle(4, capacity=0), "capacity is 0"),
        (lambda: ConstStyle(4)(torch.ones(2, 5, 3, 3)), "built for 4 channels, but its input has 5"),
        (lambda: DSU()(torch.ones(2, 5, 3)), r"B×C×H×W.*attach\(\)"),
        (lambda: DSU()(torch.ones(2, 5, 3, 3, dtype=torch.uint8)), "floating-point"),
        (lambda: PAdaIN()(torch.ones(2, 5, 3, 3), draws={"lam": np.ones(2)}), r"give {'perm': \(2,\)}"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_importing_the_layers_loads_nothing_heavy_but_torch():
    code = "import sys, dgbench.style; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    names = set(loaded.stdout.split())
    assert not names & {"sklearn", "timm", "hydra", "omegaconf", "pydantic", "torch._dynamo"}
    assert {name.split(".")[1] for name in names if name.startswith("dgbench.")} == {"style", "common"}
