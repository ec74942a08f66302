"""RSC: Huang et al., "Self-Challenging Improves Cross-Domain Generalization", ECCV 2020."""

import math

import torch
from torch import Tensor

from dgbench.methods.base import Batch, Context, Method
from dgbench.methods.split import Split
from dgbench.style.attachment import probing
from dgbench.style.randomness import host_generator

_LOCATIONS_PER_MUTED = 3
_CHANNELS_PER_MUTED = 3.2
_NEGLIGIBLE_FALL = 1e-4


class RSC(Method):
    """Mutes the features that the true class relies on most, in the images where that hurts most."""

    def __init__(
        self, context: Context, position: int | str, share: float, growth: float, interval: int, max_share: float
    ) -> None:
        super().__init__(context)
        self.split = Split(self.network, max(self.network.positions, default=5) if position == "last" else position)
        self.shares = [min(share + growth * (epoch // interval), max_share) for epoch in range(context.epochs)]
        self.share = self.shares[0]

    def begin_epoch(self, epoch: int) -> None:
        self.share = self.shares[epoch]

    def loss(self, batch: Batch) -> Tensor:
        maps = self.split.front(batch.images)
        by_location = host_generator().random() < 0.5 and maps.shape[2] * maps.shape[3] > 1
        with probing(self.network):
            mask = self.mask(maps.detach(), batch.labels, by_location)
        return self.image_losses(self.network.classify(self.split.back(maps * mask)), batch.labels).mean()

    def mask(self, maps: Tensor, labels: Tensor, by_location: bool) -> Tensor:
        """0 where a feature is muted, else 1."""
        probe, true_class = maps.detach().requires_grad_(), labels[:, None]
        logits = self._logits(probe.clone())  # the next module may work in place
        (gradient,) = torch.autograd.grad(logits.gather(1, true_class).sum(), probe)
        with torch.no_grad():
            reliance, per_muted = gradient.mean((2, 3), keepdim=True), _CHANNELS_PER_MUTED
            if by_location:
                reliance, per_muted = (reliance * maps).sum(1, keepdim=True), _LOCATIONS_PER_MUTED
            flat = reliance.flatten(1)
            muted = flat.argsort(dim=1, descending=True, stable=True)[:, : math.ceil(flat.shape[1] / per_muted)]
            mask = torch.ones_like(flat, dtype=maps.dtype).scatter_(1, muted, 0).view(reliance.shape)
            change = logits.float().softmax(1) - self._logits(maps * mask).float().softmax(1)
            falls = (change.gather(1, true_class).squeeze(1) - _NEGLIGIBLE_FALL).relu()
            threshold = falls.sort(descending=True).values[min(round(self.share * len(maps)), len(maps) - 1)]
            return mask.masked_fill((falls <= threshold).view(-1, 1, 1, 1), 1)

    def _logits(self, maps: Tensor) -> Tensor:
        return self.network.classify(self.split.back(maps)).logits
