"""IRMv1: Arjovsky et al., "Invariant Risk Minimization", 2019."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.methods import Batch, Context, Method, Optimisers


class IRM(Method):
    """Penalises each domain's wish to rescale the logits. Until step `anneal`, the penalty's weight is 1."""

    def __init__(self, context: Context, weight: float = 100.0, anneal: int = 500) -> None:
        super().__init__(context)
        self.domains_per_batch = context.domains
        self.weight, self.anneal = weight, anneal

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        scale = torch.ones((), device=batch.images.device, requires_grad=True)
        risks = [F.cross_entropy(scale * self(part.images), part.labels) for part in batch.by_domain()]
        penalty = torch.stack([torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2 for risk in risks]).mean()
        loss = torch.stack(risks).mean() + (self.weight if batch.step >= self.anneal else 1) * penalty
        if batch.step == self.anneal:
            optimisers.reset()  # Adam's averages are from gradients of another size
        optimisers.step(loss)
        self.log(penalty=penalty)
        return loss
