"""pAdaIN: Nuriel, Benaim and Wolf, "Permuted AdaIN: Reducing the Bias Towards Global Statistics in Image
Classification", CVPR 2021.
"""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from dgbench.style.base import Draws, StyleLayer
from dgbench.style.operator import restyle

_EPS = 1e-5


class PAdaIN(StyleLayer):
    """Gives each image the channel means and deviations of a partner in the batch."""

    def __init__(self, p: float = 0.01) -> None:
        super().__init__(p)

    def draw_shapes(self, batch: int, channels: int) -> dict[str, tuple[int, ...]]:
        return {"perm": (batch,)}

    def draw(self, x: Tensor, rng: np.random.Generator) -> Draws:
        return {"perm": rng.permutation(x.shape[0])}

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        perm = draws["perm"]

        def swap(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
            # The released code divides by σ + ε, although σ already holds an ε.
            return mean.detach()[perm], std.detach()[perm] * std / (std + _EPS)

        return restyle(x, swap, eps=_EPS)
