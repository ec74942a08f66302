import pytest
import torch

from dgbench.style import CSU, textbook
from dgbench.style.operator import statistics


def correlated_map(batch, channels):
    """Means and deviations that move together across channels; the deviations stay far above zero."""
    means, deviations = torch.randn(2, batch, channels) @ torch.randn(2, channels, channels)
    content = torch.randn(batch, channels, 4, 4)
    content = (content - content.mean((2, 3), keepdim=True)) / content.std((2, 3), keepdim=True)
    return (content * (50 + deviations)[..., None, None] + means[..., None, None]).double()


@pytest.mark.parametrize(("batch", "channels"), [(16, 3), (4, 8)])
def test_perturbations_have_the_batch_covariance_times_lam_squared(batch, channels):
    x, layer = correlated_map(batch, channels), CSU(p=1, alpha=0.5)
    before = torch.stack(statistics(x))
    shifts = torch.cat([torch.stack(statistics(layer(x))) - before for _ in range(8000 // batch)], dim=1)
    mean_lam_squared = 0.375  # of Beta(½, ½)
    for shift, statistic in zip(shifts, before, strict=True):
        expected = mean_lam_squared * torch.cov(statistic.T, correction=0)
        assert torch.linalg.norm(shift.T @ shift / len(shift) - expected) < 0.08 * torch.linalg.norm(expected)


def test_a_small_batch_decomposes_a_small_matrix(feature_map, monkeypatch):
    shapes, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: shapes.append(matrix.shape) or eigh(matrix))
    CSU(p=1)(feature_map(8, 100))
    CSU(p=1)(feature_map(8, 5))
    assert shapes == [(2, 8, 8), (2, 5, 5)]


def test_repeated_images_add_no_spurious_directions(feature_map, forward_backward):
    x = feature_map(4, 64).repeat(8, 1, 1, 1)
    draws = {"lam": torch.ones(32), "noise_mu": torch.randn(32, 64), "noise_sigma": torch.randn(32, 64)}
    exact = forward_backward(textbook.CSU(), x.double(), draws)
    torch.testing.assert_close(forward_backward(CSU(), x, draws), exact, atol=1e-3, rtol=0, check_dtype=False)


def raise_error(matrix):
    raise torch.linalg.LinAlgError("did not converge")


def return_nan(matrix):
    return matrix[..., 0], matrix * torch.nan


@pytest.mark.parametrize("broken_eigh", [raise_error, return_nan])
@pytest.mark.parametrize("channels", [3, 9])
def test_a_failed_decomposition_is_counted_logged_once_and_survived(
    feature_map, forward_backward, monkeypatch, caplog, broken_eigh, channels
):
    monkeypatch.setattr(torch.linalg, "eigh", broken_eigh)
    layer, x = CSU(p=1), feature_map(6, channels)
    layer(x)
    result = forward_backward(layer, x)
    assert layer.state_dict()["failures"] == 2
    assert caplog.text.count("eigendecomposition failed") == 1
    torch.testing.assert_close(result, forward_backward(textbook.CSU(p=1), x))


def test_a_diverged_input_is_counted_as_a_failure(feature_map):
    layer, x = CSU(p=1), feature_map()
    x[0, 0, 0, 0] = torch.nan
    layer(x)
    assert layer.failures == 1
