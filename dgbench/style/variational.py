"""scikit-learn's BayesianGaussianMixture in torch: the same priors, start, updates and stopping rule.

The model is that of Bishop, "Pattern Recognition and Machine Learning", section 10.2, with full covariances and
stick-breaking weights (Blei and Jordan, 2006). It is faster because it runs on the training device, and skips
the products with a triangular factor's zeros and with responsibilities that are lost in rounding.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

#: Added to the diagonal of each cluster's own covariance.
RIDGE = 1e-6
#: The fit has converged when the lower bound moves by less.
TOLERANCE = 1e-3
_NEGLIGIBLE = 1e-20
_BLOCK = 64  # columns of a triangular factor per product


@dataclass(frozen=True)
class Fit:
    means: Tensor  # K×D
    covariances: Tensor  # K×D×D
    labels: Tensor  # N
    converged: bool
    iterations: int


def fit_variational(vectors: Tensor, starts: Sequence[int], prior: Tensor, max_iterations: int) -> Fit:
    """Fit N×D float64 vectors. Each component begins at the vector in `starts`; `prior` is a D×D covariance."""
    # The prior's mean is that of the data, and so zero from here on.
    centre = vectors.mean(0)
    vectors = vectors - centre
    columns = vectors.T.contiguous()
    responsibilities = vectors.new_zeros(len(starts), len(vectors))
    responsibilities[range(len(starts)), list(starts)] = 1
    posterior = _Posterior(vectors, responsibilities, prior)

    bound, iterations, converged = -math.inf, 0, False
    while iterations < max_iterations and not converged:
        logs = posterior.log_joint(columns).log_softmax(0)
        responsibilities = logs.exp()
        posterior = _Posterior(vectors, responsibilities, prior)
        previous, bound = bound, float(posterior.bound() - (responsibilities * logs).sum())
        iterations, converged = iterations + 1, abs(bound - previous) < TOLERANCE
    covariances = posterior.scatters / posterior.freedom[:, None, None]
    return Fit(posterior.means + centre, covariances, posterior.log_joint(columns).argmax(0), converged, iterations)


class _Posterior:
    """A Gaussian-Wishart for each component and a Beta for each stick, given K×N responsibilities."""

    def __init__(self, vectors: Tensor, responsibilities: Tensor, prior: Tensor) -> None:
        self.dimensions = vectors.shape[1]
        identity = torch.eye(self.dimensions, dtype=vectors.dtype, device=vectors.device)
        counts = responsibilities.sum(1) + 10 * torch.finfo(vectors.dtype).eps
        self.taken = 1 + counts
        self.left = 1 / len(counts) + counts.flip(0).cumsum(0).flip(0) - counts
        self.freedom = self.dimensions + counts
        self.mean_precision = 1 + counts

        scatters, means = [], []
        for weights, count in zip(responsibilities, counts, strict=True):
            rows = (weights > _NEGLIGIBLE).nonzero()[:, 0]
            members, weights = vectors.index_select(0, rows), weights[rows]
            mean = weights @ members / count
            deviations = members.sub_(mean).mul_(weights.sqrt()[:, None])
            own = deviations.T @ deviations + count * RIDGE * identity
            scatters.append(prior + own + count / (1 + count) * mean.outer(mean))
            means.append(count / (1 + count) * mean)
        self.scatters, self.means = torch.stack(scatters), torch.stack(means)
        # Upper triangular, with whitener @ whitener.T the inverse of the scatter.
        factors = torch.linalg.cholesky(self.scatters)
        self.whiteners = torch.linalg.solve_triangular(factors, identity, upper=False).mT
        self.log_determinants = self.whiteners.diagonal(dim1=1, dim2=2).log().sum(1)
        self.halves = (self.freedom[:, None] - torch.arange(self.dimensions, device=vectors.device)) / 2

    def log_joint(self, columns: Tensor) -> Tensor:
        """K×N: the expected log-probability of each component and each of D×N columns, up to a constant."""
        whole = (self.taken + self.left).digamma()
        passed = self.left.digamma() - whole
        log_weights = self.taken.digamma() - whole + passed.cumsum(0) - passed
        spread = (self.halves.digamma().sum(1) - self.dimensions / self.mean_precision) / 2
        distances = self.freedom[:, None] * self._squared_distances(columns)
        return (log_weights + self.log_determinants + spread)[:, None] - distances / 2

    def bound(self) -> Tensor:
        """The evidence's lower bound, but for the responsibilities' entropy and a constant."""
        wishart = self.freedom * (self.log_determinants + self.dimensions * math.log(2) / 2)
        sticks = self.taken.lgamma() + self.left.lgamma() - (self.taken + self.left).lgamma()
        return (wishart + self.halves.lgamma().sum(1) + sticks - self.dimensions / 2 * self.mean_precision.log()).sum()

    def _squared_distances(self, columns: Tensor) -> Tensor:
        components = len(self.means)
        offsets = -(self.means[:, None] @ self.whiteners)[:, 0]
        total = columns.new_zeros(components, columns.shape[1])
        for start in range(0, self.dimensions, _BLOCK):
            end = start + _BLOCK
            block = self.whiteners[:, :end, start:end].mT.flatten(0, 1)
            whitened = torch.addmm(offsets[:, start:end].reshape(-1, 1), block, columns[:end])
            total += whitened.square_().unflatten(0, (components, -1)).sum(1)
        return total
