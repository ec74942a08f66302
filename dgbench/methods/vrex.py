"""VREx: Krueger et al., "Out-of-Distribution Generalization via Risk Extrapolation", ICML 2021."""

from torch import Tensor

from dgbench.methods.annealed import AnnealedPenalty
from dgbench.methods.base import Batch, Context


class VREx(AnnealedPenalty):
    """Penalises the variance of the sources' risks."""

    runs_on_features = True

    def __init__(self, context: Context, weight: float, anneal: int) -> None:
        context.warn_of_one_domain("VREx")
        super().__init__(context, weight, anneal)

    def penalty(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        return (risks - risks.mean()).square().mean()
