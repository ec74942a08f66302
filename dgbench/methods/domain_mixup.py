"""Mixup between domains: Yan et al., "Improve Unsupervised Domain Adaptation with Mixup Training", 2020."""

import torch
from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.domains import ring
from dgbench.style.randomness import host_generator


class DomainMixup(Method):
    """DomainBed's Mixup: blends each source's images with the next source's, under one share per pair."""

    label_kinds = ANY_LABELS
    compares_domains = True
    compares_images = True

    def __init__(self, context: Context, alpha: float) -> None:
        super().__init__(context)
        self.alpha = alpha

    def loss(self, batch: Batch) -> Tensor:
        return torch.stack([self._loss_of_pair(*pair) for pair in ring(batch)]).mean()

    def _loss_of_pair(self, first: Batch, second: Batch) -> Tensor:
        share, count = host_generator().beta(self.alpha, self.alpha), min(len(first.labels), len(second.labels))
        outputs = self.network.outputs(share * first.images[:count] + (1 - share) * second.images[:count])
        own, other = (self.image_losses(outputs, part.labels[:count]).mean() for part in (first, second))
        return share * own + (1 - share) * other
