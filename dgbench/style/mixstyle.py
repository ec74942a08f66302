"""MixStyle: Zhou et al., "Domain Generalization with MixStyle", ICLR 2021."""

from collections.abc import Mapping

from torch import Tensor

from dgbench.style.mixing import MixingLayer
from dgbench.style.operator import restyle


class MixStyle(MixingLayer):
    """Blends each image's channel means and deviations with those of a partner in the batch."""

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        lam, perm = draws["lam"][:, None], draws["perm"]

        def blend(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
            return mean[perm].lerp(mean, lam), std[perm].lerp(std, lam)

        return restyle(x, blend, detach=True)
