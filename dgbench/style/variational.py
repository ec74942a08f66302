"""scikit-learn's BayesianGaussianMixture in torch: the same priors, start, updates and stopping rule.

The model is that of Bishop, "Pattern Recognition and Machine Learning", section 10.2, with full covariances and
stick-breaking weights (Blei and Jordan, 2006). It is faster because it runs on the training device, and skips
the products with a triangular factor's zeros, half of each symmetric product, and responsibilities that are lost
in rounding.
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
_BLOCK = 32  # columns of a triangular or symmetric matrix per product
_ROWS = 1024  # vectors per product on a CPU, so that its result stays in the cache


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
    responsibilities = vectors.new_zeros(len(starts), len(vectors))
    responsibilities[range(len(starts)), list(starts)] = 1
    posterior = _Posterior(vectors, responsibilities, prior)

    bound, iterations, converged = -math.inf, 0, False
    while iterations < max_iterations and not converged:
        logs = posterior.log_joint(vectors).log_softmax(0)
        responsibilities = logs.exp()
        posterior = _Posterior(vectors, responsibilities, prior)
        previous, bound = bound, float(posterior.bound() - (responsibilities * logs).sum())
        iterations, converged = iterations + 1, abs(bound - previous) < TOLERANCE
    covariances = posterior.scatters / posterior.freedom[:, None, None]
    return Fit(posterior.means + centre, covariances, posterior.log_joint(vectors).argmax(0), converged, iterations)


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
            members, weights = vectors[rows], weights[rows]
            mean = weights @ members / count
            deviations = members.sub_(mean).mul_(weights.sqrt()[:, None])
            own = _gram(deviations) + count * RIDGE * identity
            scatters.append(prior + own + count / (1 + count) * mean.outer(mean))
            means.append(count / (1 + count) * mean)
        self.scatters, self.means = torch.stack(scatters), torch.stack(means)
        # Upper triangular, with whitener @ whitener.T the inverse of the scatter.
        factors = torch.linalg.cholesky(self.scatters)
        self.whiteners = torch.linalg.solve_triangular(factors, identity, upper=False).mT
        self.log_determinants = self.whiteners.diagonal(dim1=1, dim2=2).log().sum(1)
        self.halves = (self.freedom[:, None] - torch.arange(self.dimensions, device=vectors.device)) / 2

    def log_joint(self, vectors: Tensor) -> Tensor:
        """K×N: the expected log-probability of each component and vector, up to a constant."""
        whole = (self.taken + self.left).digamma()
        passed = self.left.digamma() - whole
        log_weights = self.taken.digamma() - whole + passed.cumsum(0) - passed
        spread = (self.halves.digamma().sum(1) - self.dimensions / self.mean_precision) / 2
        distances = self.freedom[:, None] * self._squared_distances(vectors)
        return (log_weights + self.log_determinants + spread)[:, None] - distances / 2

    def bound(self) -> Tensor:
        """The evidence's lower bound, but for the responsibilities' entropy and a constant."""
        wishart = self.freedom * (self.log_determinants + self.dimensions * math.log(2) / 2)
        sticks = self.taken.lgamma() + self.left.lgamma() - (self.taken + self.left).lgamma()
        return (wishart + self.halves.lgamma().sum(1) + sticks - self.dimensions / 2 * self.mean_precision.log()).sum()

    def _squared_distances(self, vectors: Tensor) -> Tensor:
        components = len(self.means)
        offsets = -(self.means[:, None] @ self.whiteners)[:, 0]
        total = vectors.new_zeros(len(vectors), components)
        rows = _ROWS if vectors.is_cpu else len(vectors)
        for start in range(0, self.dimensions, _BLOCK):
            end = start + _BLOCK
            block = self.whiteners[:, :end, start:end].transpose(0, 1).flatten(1)
            offset = offsets[:, start:end].flatten()
            for some, sums in zip(vectors[:, :end].split(rows), total.split(rows), strict=True):
                sums += torch.addmm(offset, some, block).square_().view(len(some), components, -1).sum(2)
        return total.T


def _gram(rows: Tensor) -> Tensor:
    """rows.T @ rows, from its upper triangle."""
    upper = rows.new_empty(rows.shape[1], rows.shape[1])
    for start in range(0, rows.shape[1], 2 * _BLOCK):
        end = start + 2 * _BLOCK
        upper[:end, start:end] = rows[:, :end].T @ rows[:, start:end]
    return upper.triu() + upper.triu(1).T
