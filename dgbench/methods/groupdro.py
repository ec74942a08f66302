"""GroupDRO: Sagawa et al., "Distributionally Robust Neural Networks for Group Shifts", ICLR 2020."""

import torch
from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.tensors import mean_weights


class GroupDRO(Method):
    """Weights each source domain's loss, and moves the weight towards those that do worst."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    log_weights: Tensor

    def __init__(self, context: Context, eta: float) -> None:
        super().__init__(context)
        self.eta = eta
        self.register_buffer("log_weights", torch.zeros(context.domains))

    def loss(self, batch: Batch) -> Tensor:
        losses = self.image_losses(self.network.outputs(batch.images), batch.labels)
        by_domain = (mean_weights(batch.domains, self.context.domains) * losses).sum(1)
        self.log_weights.copy_((self.log_weights + self.eta * by_domain.detach()).log_softmax(0))
        return (self.log_weights.exp() * by_domain).sum()
