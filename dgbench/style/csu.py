"""CSU: Zhang, Wang, Jha, Demir and Bagci, "Domain Generalization with Correlated Style Uncertainty",
WACV 2024.
"""

import logging
import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from dgbench.style import checks
from dgbench.style.base import Draws, StyleLayer
from dgbench.style.operator import EPS, restyle
from dgbench.style.randomness import gaussian_noise

logger = logging.getLogger(__name__)

_MIN_VARIANCE = 1e-12  # keeps the gradient of the square root finite
_NULL_TOLERANCE = 16  # an eigenvalue within this many roundings of zero, beside the largest, is zero


class CSU(StyleLayer):
    """Adds noise to the channel means and deviations that is correlated as they are across the batch.

    Each image's noise is scaled by `lam` ~ Beta(alpha, alpha). `failures` counts the batches whose
    eigendecomposition failed, and which therefore got uncorrelated noise.
    """

    failures: Tensor

    def __init__(self, p: float = 0.5, alpha: float = 0.1) -> None:
        super().__init__(p)
        self.alpha = checks.positive("alpha", alpha)
        self.register_buffer("failures", torch.zeros((), dtype=torch.int64))

    def draw_shapes(self, batch: int, channels: int) -> dict[str, tuple[int, ...]]:
        return {"lam": (batch,), "noise_mu": (batch, channels), "noise_sigma": (batch, channels)}

    def draw(self, x: Tensor, rng: np.random.Generator) -> Draws:
        return {
            "lam": rng.beta(self.alpha, self.alpha, x.shape[0]),
            "noise_mu": gaussian_noise(x, x.shape[1]),
            "noise_sigma": gaussian_noise(x, x.shape[1]),
        }

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        def perturb(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
            # Stacked, so that the host waits for one decomposition and not two.
            styles = torch.stack([mean, std])
            noise = torch.stack([draws["noise_mu"], draws["noise_sigma"]])
            new_mean, new_std = styles + draws["lam"][:, None] * self._correlate(noise, styles)
            return new_mean, new_std

        return restyle(x, perturb)

    def extra_repr(self) -> str:
        return f"p={self.p}, alpha={self.alpha}"

    def _correlate(self, noise: Tensor, styles: Tensor) -> Tensor:
        """Multiply the noise by the square root of the styles' covariance; both are 2×B×C."""
        centred = (styles - styles.mean(dim=1, keepdim=True)) / math.sqrt(styles.shape[1])
        if torch.compiler.is_compiling():
            axes, failed = _axes_outside_the_graph(centred.detach(), self.staged["fires"] if self.staged else None)
            self.failures += failed
            return torch.where(failed, noise * _column_norms(centred), _along(axes, noise, centred))
        try:
            # As in the released code, gradient reaches the variance along each axis but not the axes.
            axes = _principal_axes(centred.detach())
        except torch.linalg.LinAlgError as error:
            self._count_failure(error)
            return noise * _column_norms(centred)
        return _along(axes, noise, centred)

    def _count_failure(self, error: Exception) -> None:
        self.failures += 1
        if self.failures == 1:
            logger.warning(
                "CSU's eigendecomposition failed, so this batch gets uncorrelated noise. "
                "Further failures are only counted, in the layer's `failures`. The cause: %s",
                error,
            )


def _along(axes: Tensor, noise: Tensor, centred: Tensor) -> Tensor:
    return (noise @ axes * _column_norms(centred @ axes)) @ axes.mT


def _column_norms(matrices: Tensor) -> Tensor:
    return matrices.square().sum(dim=1, keepdim=True).clamp_min(_MIN_VARIANCE).sqrt()


def _principal_axes(centred: Tensor) -> Tensor:
    """Return as columns the eigenvectors of ZᵀZ, for each B×C matrix Z."""
    _, batch, channels = centred.shape
    if batch >= channels:
        jitter = EPS * torch.eye(channels, device=centred.device, dtype=centred.dtype)
        return eigh(channels * centred.mT @ centred + jitter)[1]

    # If ZZᵀu = λu then Zᵀu/√λ is a unit eigenvector of ZᵀZ, and all with λ > 0 arise so. The others
    # carry no noise, and become zero columns.
    values, vectors = eigh(centred @ centred.mT)
    floor = (values[:, -1:] * _NULL_TOLERANCE * torch.finfo(values.dtype).eps).clamp_min(_MIN_VARIANCE)
    return centred.mT @ (vectors * torch.where(values > floor, values.rsqrt(), 0)[:, None, :])


@torch.library.custom_op("dgbench::principal_axes", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def _axes_outside_the_graph(centred: Tensor, fires: Tensor | None) -> tuple[Tensor, Tensor]:
    """The axes, and whether finding them failed. As one opaque operation, it may wait without breaking a graph."""
    axes, failed = _no_axes(centred, fires)
    if fires is not None and not fires:
        return axes, failed
    try:
        axes.copy_(_principal_axes(centred))
    except torch.linalg.LinAlgError:
        failed.fill_(True)
    return axes, failed


def _no_axes(centred: Tensor, fires: Tensor | None) -> tuple[Tensor, Tensor]:
    count, batch, channels = centred.shape
    return centred.new_zeros(count, channels, torch.sym_min(batch, channels)), centred.new_zeros((), dtype=torch.bool)


_axes_outside_the_graph.register_fake(_no_axes)


def eigh(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Decompose symmetric matrices, or raise LinAlgError. The one place where the host waits."""
    device = matrices.device
    values, vectors = torch.linalg.eigh(matrices.cpu() if device.type == "mps" else matrices)
    # eigh has just waited for the solver's status, so this look is cheap. Meta tensors have no values.
    if device.type != "meta" and not (values.isfinite().all() & vectors.isfinite().all()):
        raise torch.linalg.LinAlgError("the result is not finite")
    return values.to(device), vectors.to(device)
