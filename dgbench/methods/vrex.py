"""VREx: Krueger et al., "Out-of-Distribution Generalization via Risk Extrapolation", ICML 2021."""

from torch import Tensor

from dgbench.methods.annealed import AnnealedPenalty
from dgbench.methods.base import ANY_LABELS, Batch


class VREx(AnnealedPenalty):
    """Penalises the variance of the sources' risks."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True

    def penalty(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        return (risks - risks.mean()).square().mean()
