"""Splits style vectors into Gaussian clusters, in float64."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from dgbench.style.threads import one_blas_thread
from dgbench.style.variational import RIDGE, fit_variational

logger = logging.getLogger(__name__)

_MAX_ITERATIONS = 200
_MAX_CONDITION = 1e10
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Clusters:
    """The K occupied clusters of a fit in D dimensions."""

    means: np.ndarray  # K×D
    covariances: np.ndarray  # K×D×D
    converged: bool
    iterations: int


def fit_mixture(
    vectors: np.ndarray, clusters: int, seed: int, solver: str = "torch", device: torch.device = _CPU
) -> Clusters:
    """Fit a Bayesian Gaussian mixture to N×D vectors, and return the components that won any of them."""
    size, dimensions = vectors.shape
    distinct = len({row.tobytes() for row in vectors + 0.0})  # the sum makes -0.0 into 0.0
    if distinct == 1:
        logger.warning("ConstStyle has one distinct style vector to fit, so its cluster has no spread.")
        return Clusters(vectors[:1], np.zeros((1, dimensions, dimensions)), converged=True, iterations=0)
    if distinct < clusters:
        logger.warning(
            "ConstStyle has %d distinct style vectors, so it fits that many clusters and not %d.",
            distinct,
            clusters,
        )
        clusters = distinct

    with one_blas_thread():
        prior = _covariance_prior(vectors)
    found = SOLVERS[solver](vectors, clusters, prior, seed, device)
    if not found.converged:
        logger.warning(
            "ConstStyle's clusters had not settled after %d iterations, so the last are used. "
            "Fewer clusters settle sooner.",
            found.iterations,
        )
    if len(found.means) < clusters:
        logger.debug(  # a Bayesian mixture is meant to leave clusters empty
            "ConstStyle's %d style vectors occupy %d of %d clusters; the empty ones are left out.",
            size,
            len(found.means),
            clusters,
        )
    return found


def fit_domains(
    vectors: np.ndarray, domains: np.ndarray, seed: int, solver: str = "torch", device: torch.device = _CPU
) -> Clusters:
    """Fit one single-component mixture to each domain's vectors."""
    fits = [fit_mixture(vectors[domains == domain], 1, seed, solver, device) for domain in np.unique(domains)]
    return Clusters(
        np.concatenate([fit.means for fit in fits]),
        np.concatenate([fit.covariances for fit in fits]),
        converged=all(fit.converged for fit in fits),
        iterations=max(fit.iterations for fit in fits),
    )


def _with_torch(vectors: np.ndarray, clusters: int, prior: np.ndarray, seed: int, device: torch.device) -> Clusters:
    from sklearn.cluster import kmeans_plusplus  # scikit-learn takes a second to import

    with one_blas_thread():
        _, starts = kmeans_plusplus(vectors, clusters, random_state=seed)
    device = _CPU if device.type == "mps" else device  # which has no float64
    fit = fit_variational(
        torch.tensor(vectors, device=device), starts.tolist(), torch.tensor(prior, device=device), _MAX_ITERATIONS
    )
    occupied = fit.labels.unique()
    means, covariances = (each[occupied].cpu().numpy() for each in (fit.means, fit.covariances))
    return Clusters(means, covariances, fit.converged, fit.iterations)


def _with_sklearn(vectors: np.ndarray, clusters: int, prior: np.ndarray, seed: int, device: torch.device) -> Clusters:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    mixture = BayesianGaussianMixture(
        n_components=clusters,
        covariance_type="full",
        covariance_prior=prior,
        init_params="k-means++",
        max_iter=_MAX_ITERATIONS,
        random_state=seed,
    )
    with warnings.catch_warnings(), one_blas_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)  # reported in the result
        occupied = np.unique(mixture.fit_predict(vectors))
    return Clusters(mixture.means_[occupied], mixture.covariances_[occupied], bool(mixture.converged_), mixture.n_iter_)


SOLVERS: dict[str, Callable[[np.ndarray, int, np.ndarray, int, torch.device], Clusters]] = {
    "torch": _with_torch,
    "sklearn": _with_sklearn,
}


def _covariance_prior(vectors: np.ndarray) -> np.ndarray:
    """Return scikit-learn's default prior, the data's covariance, with a ridge if that is singular.

    An emptied cluster's covariance is the prior alone, and the fit fails if it cannot be factorised.
    """
    covariance = np.cov(vectors, rowvar=False)
    smallest, largest = np.linalg.eigvalsh(covariance)[[0, -1]]
    if smallest > largest / _MAX_CONDITION:
        return covariance
    ridge = max(RIDGE, largest / _MAX_CONDITION)
    size, dimensions = vectors.shape
    logger.debug(  # usual on a small dataset, and harmless
        "ConstStyle's %d style vectors in %d dimensions have a singular covariance (%s); "
        "the fit adds %.0e to its diagonal.",
        size,
        dimensions,
        "too few vectors" if size <= dimensions else "constant or duplicated channels",
        ridge,
    )
    return covariance + ridge * np.eye(dimensions)
