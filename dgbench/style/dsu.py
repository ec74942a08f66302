"""DSU: Li et al., "Uncertainty Modeling for Out-of-Distribution Generalization", ICLR 2022."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from dgbench.style.base import Draws, StyleLayer
from dgbench.style.operator import EPS, restyle
from dgbench.style.randomness import gaussian_noise


class DSU(StyleLayer):
    """Adds independent noise to each channel's mean and deviation, as wide as their spread in the batch."""

    def draw_shapes(self, batch: int, channels: int) -> dict[str, tuple[int, ...]]:
        return {"noise_mu": (batch, channels), "noise_sigma": (batch, channels)}

    def draw(self, x: Tensor, rng: np.random.Generator) -> Draws:
        return {"noise_mu": gaussian_noise(x, x.shape[1]), "noise_sigma": gaussian_noise(x, x.shape[1])}

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        def perturb(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
            return mean + draws["noise_mu"] * _spread(mean), std + draws["noise_sigma"] * _spread(std)

        return restyle(x, perturb)


def _spread(statistic: Tensor) -> Tensor:
    return (statistic.var(dim=0) + EPS).sqrt()
