"""Splits style vectors into Gaussian clusters, on the host and in float64."""

import logging
import warnings
from dataclasses import dataclass

import numpy as np

from dgbench.style.threads import one_blas_thread

logger = logging.getLogger(__name__)

_MAX_ITERATIONS = 200
_RIDGE = 1e-6  # what scikit-learn adds to each cluster's own covariance
_MAX_CONDITION = 1e10


@dataclass(frozen=True)
class Clusters:
    """The K occupied clusters of a fit in D dimensions."""

    means: np.ndarray  # K×D
    covariances: np.ndarray  # K×D×D
    converged: bool
    iterations: int


def fit_mixture(vectors: np.ndarray, clusters: int, seed: int) -> Clusters:
    """Fit a Bayesian Gaussian mixture to N×D vectors, and return the components that won any of them."""
    # scikit-learn takes a second to import, and only this function needs it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    size, dimensions = vectors.shape
    distinct = len(np.unique(vectors, axis=0))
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

    mixture = BayesianGaussianMixture(
        n_components=clusters,
        covariance_type="full",
        covariance_prior=_covariance_prior(vectors),
        init_params="k-means++",
        max_iter=_MAX_ITERATIONS,
        random_state=seed,
    )
    with warnings.catch_warnings(), one_blas_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)  # reported in the result
        occupied = np.unique(mixture.fit_predict(vectors))
    if len(occupied) < clusters:
        logger.warning(
            "ConstStyle's %d style vectors occupy %d of %d clusters; the empty ones are left out.",
            size,
            len(occupied),
            clusters,
        )
    return Clusters(mixture.means_[occupied], mixture.covariances_[occupied], bool(mixture.converged_), mixture.n_iter_)


def fit_domains(vectors: np.ndarray, domains: np.ndarray, seed: int) -> Clusters:
    """Fit one single-component mixture to each domain's vectors."""
    fits = [fit_mixture(vectors[domains == domain], 1, seed) for domain in np.unique(domains)]
    return Clusters(
        np.concatenate([fit.means for fit in fits]),
        np.concatenate([fit.covariances for fit in fits]),
        converged=all(fit.converged for fit in fits),
        iterations=max(fit.iterations for fit in fits),
    )


def _covariance_prior(vectors: np.ndarray) -> np.ndarray:
    """Return scikit-learn's default prior, the data's covariance, with a ridge if that is singular.

    An emptied cluster's covariance is the prior alone, and the fit fails if it cannot be factorised.
    """
    covariance = np.cov(vectors, rowvar=False)
    smallest, largest = np.linalg.eigvalsh(covariance)[[0, -1]]
    if smallest > largest / _MAX_CONDITION:
        return covariance
    ridge = max(_RIDGE, largest / _MAX_CONDITION)
    size, dimensions = vectors.shape
    logger.warning(
        "ConstStyle's %d style vectors in %d dimensions have a singular covariance (%s); "
        "the fit adds %.0e to its diagonal.",
        size,
        dimensions,
        "too few vectors" if size <= dimensions else "constant or duplicated channels",
        ridge,
    )
    return covariance + ridge * np.eye(dimensions)
