"""RIDG: Chen et al., "Domain Generalization via Rationale Invariance", ICCV 2023."""

import torch
from torch import Tensor

from dgbench.common.devices import without_autocast
from dgbench.common.errors import UserError
from dgbench.methods.base import Batch, Context, Method
from dgbench.methods.tensors import mean_weights

MAX_STORED_NUMBERS = 250_000_000


class RIDG(Method):
    """An image's rationale is each feature's contribution to each logit. It is drawn towards its class's mean."""

    runs_on_features = True
    rationales: Tensor
    seen: Tensor

    def __init__(self, context: Context, weight: float, rate: float) -> None:
        super().__init__(context)
        if (numbers := context.classes * self.network.head.weight.numel()) > MAX_STORED_NUMBERS:
            raise UserError(
                f"RIDG keeps classes² × features numbers: here {numbers:,}, over its limit of {MAX_STORED_NUMBERS:,}. "
                "Choose a narrower backbone, or backbone.head=embedding."
            )
        self.weight = weight
        self.rate = rate
        self.register_buffer("rationales", torch.zeros(context.classes, *self.network.head.weight.shape))
        self.register_buffer("seen", torch.zeros(context.classes, dtype=torch.bool))

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network.outputs(batch.images)
        with without_autocast(batch.images.device):
            penalty = self._penalty(outputs.embedding.float(), batch.labels)
        return self.image_losses(outputs, batch.labels).mean() + self.weight * penalty

    def _penalty(self, features: Tensor, labels: Tensor) -> Tensor:
        classifier, class_means = self.network.head.weight, mean_weights(labels, self.context.classes)
        with torch.no_grad():
            # Per image, so that no shape depends on the labels. A class's images all write the same values.
            current = classifier * (class_means @ features)[labels, None]
            rates = torch.where(self.seen[labels], self.rate, 1.0).view(-1, 1, 1)
            targets = self.rationales[labels].lerp(current, rates)
            self.rationales[labels] = targets
            self.seen.index_fill_(0, labels, True)
        gaps = (classifier * features[:, None] - targets).square().sum(2).mean(1)
        return (class_means @ gaps).sum()
