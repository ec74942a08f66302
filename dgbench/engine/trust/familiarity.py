"""The Mahalanobis distance to the nearest class: Lee et al., "A Simple Unified Framework for Detecting
Out-of-Distribution Samples and Adversarial Attacks", NeurIPS 2018.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_MOST_AXES = 64
_LEAST_DEVIATION = 1e-6


@dataclass(frozen=True)
class Familiarity:
    """The classes share one covariance, which is kept as its main axes, and one deviation for all other directions."""

    class_means: Tensor
    axes: Tensor
    deviations: Tensor
    other_deviation: Tensor

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor) -> Self:
        present, places = labels.unique(return_inverse=True)
        means = torch.stack([features[labels == label].mean(0) for label in present])
        _, values, axes = torch.linalg.svd(features - means[places], full_matrices=False)
        variances, width = values.square() / len(features), features.shape[1]
        kept = min(_MOST_AXES, (len(features) - len(means)) // 2, width // 2)
        other = (variances[kept:].sum() / (width - kept)).sqrt().clamp(min=_LEAST_DEVIATION)
        return cls(means, axes[:kept].contiguous(), variances[:kept].sqrt().clamp(min=other), other)

    def distances(self, features: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            centre = self.class_means.mean(0)  # large coordinates would drown small distances
            return torch.cdist(self._whitened(features - centre), self._whitened(self.class_means - centre)).amin(1)

    def _whitened(self, features: Tensor) -> Tensor:
        along = features @ self.axes.T
        return (along / self.deviations) @ self.axes + (features - along @ self.axes) / self.other_deviation
