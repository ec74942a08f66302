import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from sklearn.mixture import BayesianGaussianMixture
from threadpoolctl import threadpool_info

from dgbench.experiments.benchmark.workloads import style_vectors
from dgbench.style.averaging import barycentre_covariance
from dgbench.style.mixture import fit_mixture


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_covariances(rng, count, size):
    factors = rng.normal(size=(count, size, 2 * size))
    return factors @ factors.mT


def test_the_mixture_is_scikit_learns_with_the_released_settings(rng):
    vectors = rng.normal(size=(300, 3)) + 8 * rng.integers(2, size=(300, 1))
    expected = BayesianGaussianMixture(n_components=2, init_params="k-means++", max_iter=200, random_state=5)
    expected.fit(vectors)
    found = fit_mixture(vectors, clusters=2, seed=5)
    np.testing.assert_allclose(found.means, expected.means_)
    np.testing.assert_allclose(found.covariances, expected.covariances_)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("count", "size", "clusters"), [(1500, 70, 4), (400, 3, 6), (30, 40, 3), (200, 8, 1)])
def test_the_solvers_take_the_same_path_from_the_same_start(count, size, clusters, device):
    vectors = 100 + style_vectors(count, size)
    ours = fit_mixture(vectors, clusters, 3, "torch", torch.device(device))
    theirs = fit_mixture(vectors, clusters, 3, "sklearn")
    assert (ours.iterations, ours.converged) == (theirs.iterations, theirs.converged)
    np.testing.assert_allclose(ours.means, theirs.means, rtol=1e-9)
    np.testing.assert_allclose(ours.covariances, theirs.covariances, atol=1e-8)


def test_the_fit_gives_back_the_threads_it_limited(rng):
    before = threadpool_info()
    fit_mixture(rng.normal(size=(20, 2)), clusters=1, seed=0)
    assert threadpool_info() == before


def test_empty_clusters_are_left_out_with_a_note(rng, caplog):
    caplog.set_level("DEBUG", "dgbench")
    vectors = rng.normal(size=(400, 2)) + 30 * rng.integers(2, size=(400, 1))
    found = fit_mixture(vectors, clusters=5, seed=0)
    np.testing.assert_allclose(np.sort(found.means, axis=0), [[0, 0], [30, 30]], atol=0.3)
    assert "occupy 2 of 5 clusters" in caplog.text


@pytest.mark.parametrize("solver", ["torch", "sklearn"])
def test_a_fit_that_is_cut_short_is_warned_of(rng, caplog, monkeypatch, solver):
    monkeypatch.setattr("dgbench.style.mixture._MAX_ITERATIONS", 2)
    assert not fit_mixture(rng.normal(size=(400, 2)), clusters=3, seed=0, solver=solver).converged
    assert "had not settled after 2 iterations" in caplog.text


def test_the_barycentre_of_commuting_covariances_averages_their_roots():
    covariances = np.stack([np.diag([1.0, 16, 0, 0]), np.diag([9.0, 4, 4, 0])])
    np.testing.assert_allclose(barycentre_covariance(covariances), np.diag([4.0, 9, 1, 0]), atol=1e-9)


def test_the_barycentre_of_two_is_the_midpoint_of_their_optimal_transport(rng):
    first, second = covariances = random_covariances(rng, 2, 5)
    root = sqrtm(first)
    transport = np.linalg.inv(root) @ sqrtm(root @ second @ root) @ np.linalg.inv(root)
    halfway = (np.eye(5) + transport) / 2
    np.testing.assert_allclose(barycentre_covariance(covariances), halfway @ first @ halfway, atol=1e-6)


def test_the_barycentre_of_several_solves_its_defining_equation(rng):
    covariances = random_covariances(rng, 4, 6)
    barycentre = barycentre_covariance(covariances)
    root = sqrtm(barycentre)
    expected = np.mean([sqrtm(root @ covariance @ root) for covariance in covariances], axis=0)
    np.testing.assert_allclose(barycentre, expected, atol=1e-6)
