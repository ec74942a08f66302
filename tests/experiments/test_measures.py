import numpy as np
import pytest
import torch

from dgbench.experiments.analysis.measures import correlation, distances, tsne
from dgbench.experiments.analysis.observing import Styles
from dgbench.experiments.analysis.papers import drawn_styles

# Two channels, so a row is μ₁ μ₂ σ₁ σ₂. The domains have two images, one and one.
STYLES = np.array([[3, 4, 1, 1], [-3, -4, 1, 3], [6, 8, 1, 2], [3, 16, 4, 6]], np.float32)
DOMAINS, HELD_OUT = np.array([0, 0, 1, 2]), np.array([False, False, True])


def test_a_distance_is_the_mean_of_the_images_norms_and_not_the_norm_of_their_mean():
    found = distances(Styles(1, STYLES, unified=np.array([0, 0, 1, 2])), DOMAINS, HELD_OUT)
    assert found.from_unified
    np.testing.assert_allclose(found.before, [[5, 1], [10, 0], [265**0.5, 5]])


def test_without_a_unified_style_each_source_weighs_the_same_and_the_target_nothing():
    found = distances(Styles(1, STYLES), DOMAINS, HELD_OUT)  # from (3, 4, 1, 2)
    assert not found.from_unified
    assert list(found.states) == ["before"]
    np.testing.assert_allclose(found.before, [[5, 1], [5, 0], [12, 5]])


def test_correlation_and_its_spectrum_leave_out_a_constant_channel():
    first, independent = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
    found = correlation(np.stack([first, np.full(4, 0.001), 7 + 3 * (-0.6 * first + 0.8 * independent)], axis=1))
    np.testing.assert_allclose(found.matrix, [[1, np.nan, -0.6], [np.nan] * 3, [-0.6, np.nan, 1]])
    np.testing.assert_allclose(found.eigenvalues, [1.6, 0.4])


def test_few_images_give_only_the_eigenvalues_that_they_determine():
    eigenvalues = correlation(np.random.default_rng(0).normal(size=(4, 10))).eigenvalues
    assert len(eigenvalues) == 3
    assert eigenvalues.sum() == pytest.approx(10)


def test_a_collapsed_network_can_still_be_drawn():
    assert np.isnan(correlation(np.ones((5, 3))).matrix).all()
    assert np.isfinite(tsne(np.ones((5, 3)))).all()


def test_csu_keeps_the_correlation_dsu_halves_it_and_mixstyle_stays_inside():
    state = torch.get_rng_state()
    original, drawn = drawn_styles(4000)
    assert torch.equal(state, torch.get_rng_state())
    found = {name: np.corrcoef(points.T)[0, 1] for name, points in drawn.items()}
    # DSU adds independent noise of the channels' own variance.
    assert found == pytest.approx({"MixStyle": 0.9, "DSU": 0.45, "CSU": 0.9}, abs=0.03)
    # CSU adds E[λ²] of the variance, which for Beta(0.3, 0.3) is 0.406.
    assert drawn["CSU"].var(axis=0) / original.var(axis=0) == pytest.approx([1.406] * 2, abs=0.08)
    assert np.abs(drawn["MixStyle"]).max() <= np.abs(original).max() + 1e-5
    assert not np.allclose(drawn["MixStyle"], original, atol=0.1)
