import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from dgbench.style import ConstStyle, FitSummary
from dgbench.style.operator import statistics


def styles_of(x):
    return torch.cat(statistics(x), dim=1)


def domain(size, mean, std, channels=2):
    return mean + std * torch.randn(size, channels, 6, 6)


@pytest.fixture
def fitted(feature_map):
    layer = ConstStyle(4, clusters=2, alpha=0.6, p=1)
    layer(feature_map(batch=100))
    layer.fit()
    return layer


def test_it_passes_through_until_fitted(feature_map):
    layer, x = ConstStyle(4, p=1), feature_map()
    state = torch.get_rng_state()
    assert layer(x) is x
    assert layer.eval()(x) is x
    assert not layer.fitted
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("p", [0, 1])
def test_it_collects_its_input_whether_or_not_it_fires(fitted, feature_map, p):
    fitted.p, x = p, feature_map()
    fitted(x.requires_grad_())
    np.testing.assert_array_equal(fitted.store.contents()[0], styles_of(x))
    assert not fitted.store.rows.requires_grad


def test_it_collects_only_in_training_and_when_asked(fitted, feature_map):
    fitted.eval()(feature_map())
    fitted.train().collecting = False
    fitted(feature_map())
    assert len(fitted.store) == 0


def test_collecting_does_not_change_the_draws(feature_map):
    def outputs(collecting):
        torch.manual_seed(1)
        layer = ConstStyle(4, capacity=8)
        layer.set_unified(torch.ones(8), torch.eye(8))
        layer.collecting = collecting
        return torch.stack([layer(feature_map()) for _ in range(6)])

    assert torch.equal(outputs(True), outputs(False))


@pytest.mark.parametrize("grouping", ["mixture", "domain"])
@pytest.mark.parametrize("average", ["mean", "barycentre"])
def test_large_and_small_clusters_count_equally(grouping, average):
    layer = ConstStyle(2, clusters=2, grouping=grouping, average=average)
    for label, x in enumerate([domain(900, mean=0, std=1), domain(100, mean=10, std=3)]):
        layer.domains = torch.full((len(x),), 5 * label)
        layer(x)
    summary = layer.fit()
    assert (summary.vectors, summary.clusters, summary.converged) == (1000, 2, True)
    torch.testing.assert_close(layer.unified_mean, torch.tensor([5.0, 5, 2, 2]), atol=0.15, rtol=0)


def test_the_barycentre_averages_deviations_where_the_mean_averages_variances():
    def variance_of_first_mean(average):
        torch.manual_seed(0)
        layer = ConstStyle(1, grouping="domain", average=average)
        for label, spread in enumerate([1, 5]):
            layer.domains = torch.full((4000,), label)
            layer(domain(4000, spread * torch.randn(4000, 1, 1, 1), std=0.1, channels=1))
        layer.fit()
        return layer.unified_covariance[0, 0].item()

    assert variance_of_first_mean("mean") == pytest.approx(13, rel=0.06)
    assert variance_of_first_mean("barycentre") == pytest.approx(9, rel=0.06)


@pytest.mark.parametrize("domains", [None, torch.zeros(5, dtype=torch.int64)])
def test_grouping_by_domain_needs_a_label_for_each_image(feature_map, domains):
    layer = ConstStyle(4, grouping="domain")
    layer.domains = domains
    with pytest.raises(ValueError, match="domain labels"):
        layer(feature_map(batch=6))


def test_a_fit_uses_only_what_came_since_the_last_fit_or_reset():
    layer = ConstStyle(2, clusters=1)
    layer(domain(30, mean=50, std=1))
    layer.fit()
    with pytest.raises(ValueError, match="no batch since its last fit"):
        layer.fit()
    layer(domain(30, mean=-50, std=1))
    layer.reset()
    x = domain(40, mean=3, std=1)
    layer(x)
    assert layer.fit().vectors == 40
    torch.testing.assert_close(layer.unified_mean, styles_of(x).mean(0))


def test_a_fit_is_decided_by_the_seed(feature_map):
    x = feature_map(batch=80)

    def fit(seed):
        torch.manual_seed(seed)
        layer = ConstStyle(4, capacity=60)
        layer(x)
        layer.fit()
        return layer.unified_covariance

    assert torch.equal(fit(1), fit(1))
    assert not torch.equal(fit(1), fit(2))


@pytest.mark.parametrize("average", ["mean", "barycentre"])
@pytest.mark.parametrize(
    ("case", "note"),
    [
        ("one vector", "one distinct style vector"),
        ("identical", "one distinct style vector"),
        ("fewer than clusters", "3 distinct style vectors"),
        ("fewer than dimensions", "too few vectors"),
        ("dead channel", "constant or duplicated channels"),
        ("huge duplicated channel", "constant or duplicated channels"),
        ("overflow", "1 style vectors that are not finite"),
    ],
)
def test_awkward_styles_give_a_usable_fit_and_a_note(feature_map, caplog, case, note, average):
    caplog.set_level("DEBUG", "dgbench")
    x = feature_map({"one vector": 1, "fewer than clusters": 3, "fewer than dimensions": 6}.get(case, 60))
    if case == "identical":
        x[1:] = x[0]
    elif case == "dead channel":
        x[:, 0] = 0
    elif case == "huge duplicated channel":
        x[:, 1] = x[:, 0].mul_(1e4)
    elif case == "overflow":
        x[0, 0, 0, 0] = torch.inf
    layer = ConstStyle(4, p=1, average=average)
    layer(x)
    layer.fit()
    assert note in caplog.text
    assert layer.fitted
    assert layer(feature_map()).isfinite().all()
    assert layer.eval()(feature_map()).isfinite().all()


def test_a_layer_on_one_by_one_maps_stays_unfitted_with_a_note(caplog):
    layer = ConstStyle(4)
    layer(torch.randn(8, 4, 1, 1))
    assert layer.fit() == FitSummary(vectors=0, clusters=0, converged=False, iterations=0)
    assert not layer.fitted
    assert "1×1" in caplog.text


@pytest.mark.parametrize("rank", [2, 4])
def test_training_styles_follow_the_unified_gaussian(rank):
    factor, mean = torch.randn(4, rank), torch.tensor([1.0, -2, 30, 40])
    layer = ConstStyle(2, p=1)
    layer.set_unified(mean, factor @ factor.T)
    styles = styles_of(layer(torch.randn(20_000, 2, 3, 3)))
    torch.testing.assert_close(styles.mean(0), mean, atol=0.08, rtol=0)
    assert torch.linalg.norm(styles.T.cov() - factor @ factor.T) < 0.03 * torch.linalg.norm(factor @ factor.T)


def test_strength_weights_the_drawn_style(feature_map):
    x, drawn = feature_map(), 1 + torch.rand(6, 8)
    y = ConstStyle(4, strength=0.25)(x, draws={"style": drawn})
    torch.testing.assert_close(styles_of(y), 0.25 * drawn + 0.75 * styles_of(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("alpha", [0, 0.6, 1])
def test_alpha_weights_the_images_own_style_in_evaluation(fitted, feature_map, alpha):
    fitted.eval().alpha, x = alpha, feature_map()
    expected = alpha * styles_of(x) + (1 - alpha) * fitted.unified_mean
    torch.testing.assert_close(styles_of(fitted(x)), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(fitted(x[:1]), fitted(x)[:1])


@pytest.mark.parametrize(
    ("mean", "covariance", "message"),
    [
        (np.zeros(1), np.eye(2), r"give \(2,\) and \(2, 2\)"),
        (np.array([0, np.nan]), np.eye(2), "NaN"),
        (np.zeros(2), np.array([[1, 2], [2, 1]]), "positive semi-definite"),
        (np.zeros(2), np.array([[1, 0], [0.5, 1]]), "symmetric"),
    ],
)
def test_set_unified_refuses_what_is_no_gaussian(mean, covariance, message):
    layer = ConstStyle(1)
    with pytest.raises(ValueError, match=message):
        layer.set_unified(mean, covariance)
    assert not layer.fitted


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_unified_style_survives_a_cast_to_half_precision(fitted, dtype):
    before = {name: value.clone() for name, value in fitted.state_dict().items()}
    torch.testing.assert_close(dict(fitted.to(dtype).state_dict()), before, atol=0, rtol=0)


def test_loading_sets_and_unsets_fitted_and_leaves_alpha(fitted):
    layer = ConstStyle(4, alpha=0.1)
    layer.load_state_dict(fitted.state_dict())
    assert (layer.fitted, layer.alpha) == (True, 0.1)
    layer.load_state_dict(ConstStyle(4).state_dict())
    assert not layer.fitted


def test_styles_collected_in_inference_mode_can_be_added_to(feature_map):
    layer = ConstStyle(4, clusters=1)
    with torch.inference_mode():
        layer(feature_map(batch=10))
    layer(feature_map(batch=10))
    assert layer.fit().vectors == 20


LOAD_AND_RUN = """
import sys, torch
from safetensors.torch import load_file, save_file
from dgbench.style import ConstStyle
state = load_file(sys.argv[1])
x, layer = state.pop("x"), ConstStyle(4, alpha=0.6, p=1)
layer.load_state_dict(state)
torch.manual_seed(7)
save_file({"train": layer(x), "eval": layer.eval()(x)}, sys.argv[2])
"""


def test_a_new_process_gives_the_same_outputs(fitted, feature_map, tmp_path):
    x = feature_map()
    save_file({**fitted.state_dict(), "x": x}, tmp_path / "in")
    subprocess.run([sys.executable, "-c", LOAD_AND_RUN, tmp_path / "in", tmp_path / "out"], check=True)
    torch.manual_seed(7)
    expected = {"train": fitted(x), "eval": fitted.eval()(x)}
    torch.testing.assert_close(load_file(tmp_path / "out"), expected, atol=0, rtol=0)
