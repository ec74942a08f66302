"""Ways to merge the covariances of equally weighted Gaussians. Either way, their means are just averaged."""

import logging

import numpy as np

logger = logging.getLogger(__name__)

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-8


def mean_covariance(covariances: np.ndarray) -> np.ndarray:
    """Return the plain mean of K×D×D covariances, as ConstStyle's released code does."""
    return covariances.mean(axis=0)


def barycentre_covariance(covariances: np.ndarray) -> np.ndarray:
    """Return the covariance of the 2-Wasserstein barycentre: the S with S = meanₖ (S^½ Σₖ S^½)^½.

    The fixed-point iteration runs on a factor L of S = LLᵀ: rotate each Σₖ^½ as near to L as it goes, and
    average. In that form it inverts nothing, so singular covariances are fine.
    """
    roots = np.stack([square_root(covariance) for covariance in covariances])
    current = mean_covariance(covariances)
    factor = square_root(current)
    for _ in range(_MAX_ITERATIONS):
        left, _, right = np.linalg.svd(roots @ factor)
        factor = (roots @ left @ right).mean(axis=0)
        previous, current = current, factor @ factor.T
        if np.linalg.norm(current - previous) <= _TOLERANCE * np.linalg.norm(current):
            return current
    logger.warning("The barycentre had not settled after %d iterations; using the last.", _MAX_ITERATIONS)
    return current


def square_root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric square root, which unlike Cholesky's factor exists for singular matrices."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(values.clip(min=0))) @ vectors.T


AVERAGES = {"mean": mean_covariance, "barycentre": barycentre_covariance}
