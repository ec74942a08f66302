"""How much of an accuracy is the luck of the sample."""

import math

import numpy as np
from scipy import stats

from dgbench.data.images import Indices, Mask

_QUANTILE = 0.975


def accuracy_interval(right: Mask, groups: Indices | None = None) -> tuple[float, float]:
    """Wilson's 95% interval, in percent. Images of one group, such as a patient's, tell less than as many others."""
    share, count, z = float(right.mean()), float(len(right)), stats.norm.ppf(_QUANTILE)
    if groups is not None:
        _, places = np.unique(groups, return_inverse=True)
        residuals = np.bincount(places, weights=right - share)
        if len(residuals) == 1:
            return 0.0, 100.0
        variance = (residuals**2).sum() / count**2 * len(residuals) / (len(residuals) - 1)
        # As many independent images would give this variance. Without any to measure, each group counts as one.
        count = min(count, share * (1 - share) / variance) if variance > 1e-18 else len(residuals)
        z = stats.t.ppf(_QUANTILE, len(residuals) - 1)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return 100 * max(0.0, float(centre - half)), 100 * min(1.0, float(centre + half))
