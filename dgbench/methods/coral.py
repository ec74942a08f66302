"""CORAL: Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation", ECCV Workshops 2016.

In DomainBed's form, which aligns the sources with each other, in mean as well as covariance.
"""

import torch
from torch import Tensor

from dgbench.common.devices import without_autocast
from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.tensors import membership


class CORAL(Method):
    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    compares_images = True
    shapes_features = True

    def __init__(self, context: Context, weight: float) -> None:
        super().__init__(context)
        self.weight = weight

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network.outputs(batch.images)
        with without_autocast(batch.images.device):
            penalty = misalignment(outputs.features.float(), membership(batch.domains, self.context.domains))
        return self.image_losses(outputs, batch.labels).mean() + self.weight * penalty


def misalignment(features: Tensor, members: Tensor) -> Tensor:
    """The mean squared difference in means and covariances, over the pairs of domains that have two images each."""
    counts = members.sum(1, keepdim=True)
    means = members @ features / counts.clamp(min=1)
    centred = (features - means[:, None]) * members[:, :, None]
    covariances = (centred.mT @ centred).flatten(1) / (counts - 1).clamp(min=1)
    present = (counts > 1).float()
    total = torch.zeros((), device=features.device)
    for moments in (means, covariances):
        # The mean squared difference over all pairs is twice the sample variance.
        centre = (present * moments).sum(0) / present.sum().clamp(min=1)
        total = total + 2 * (present * (moments - centre).square()).sum(0).mean() / (present.sum() - 1).clamp(min=1)
    return total
