"""The soft batch-hard triplet loss of ConstStyle's re-identification recipe."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.common.devices import without_autocast


def batch_hard_triplet(features: Tensor, labels: Tensor) -> Tensor:
    """Per image, log(1 + exp(d⁺ − d⁻)): d⁺ to the farthest of its class, and d⁻ to the nearest of another."""
    with without_autocast(features.device):
        features = features.float()
        lengths = features.square().sum(1)
        # The root of 0 has no gradient.
        distances = (lengths[:, None] + lengths - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same = labels[:, None] == labels
    return F.softplus(distances.masked_fill(~same, 0).amax(1) - distances.masked_fill(same, torch.inf).amin(1))
