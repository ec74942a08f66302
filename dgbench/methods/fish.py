"""Fish: Shi et al., "Gradient Matching for Domain Generalization", ICLR 2022."""

import torch
from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method, Optimisers
from dgbench.methods.domains import own_batches


class Fish(Method):
    """Takes a step on each source in turn, and keeps the share `meta_lr` of the way that this went."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    compares_images = True

    def __init__(self, context: Context, meta_lr: float) -> None:
        super().__init__(context)
        self.meta_lr = meta_lr

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        state = [tensor for tensor in self.network.state_dict().values() if tensor.is_floating_point()]
        start, losses = [tensor.clone() for tensor in state], []
        for part in own_batches(batch):
            losses.append(self.task_loss(part.images, part.labels))
            optimisers.step(losses[-1])
        for tensor, before in zip(state, start, strict=True):
            tensor.lerp_(before, 1 - self.meta_lr)
        return torch.stack(losses).mean()
