"""EFDMix: Zhang et al., "Exact Feature Distribution Matching for Arbitrary Style Transfer and Domain
Generalization", CVPR 2022.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from dgbench.style.mixing import MixingLayer


class EFDMix(MixingLayer):
    """Blends each value with the partner's value of the same rank in that channel.

    This is not affine in x, so it is the one layer that does not use the shared operator.
    """

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        lam = draws["lam"][:, None, None, None]
        # A stable sort breaks the many ties after a ReLU in the same way on every device.
        ranked, locations = x.flatten(2).contiguous().sort(dim=2, stable=True)
        matched = torch.empty_like(ranked).scatter_(2, locations, ranked[draws["perm"]]).view(x.shape)
        change = matched.to(lam.dtype) - x.detach()
        return torch.addcmul(x, change, 1 - lam).to(x.dtype)
