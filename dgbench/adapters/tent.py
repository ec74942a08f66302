"""Tent: Wang et al., "Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.adapters.base import Adapter
from dgbench.adapters.bn import forget_statistics, with_statistics_of
from dgbench.common.errors import UserError
from dgbench.methods import Method

_NORMS = (_BatchNorm, nn.LayerNorm, nn.GroupNorm)


class Tent(Adapter):
    """As `bn`, and the norm layers' scales and shifts learn to make the predictions confident."""

    uses_batch_statistics = True

    def __init__(self, method: Method, lr: float, steps: int) -> None:
        super().__init__(method)
        if not (isinstance(steps, int) and steps >= 1 and lr > 0):
            raise ValueError("lr must be above 0, and steps a whole number from 1")
        forget_statistics(method.requires_grad_(False))
        norms = [module for module in method.network.modules() if isinstance(module, _NORMS)]
        weights = [each.requires_grad_() for norm in norms for each in norm.parameters(recurse=False)]
        if not weights:
            raise UserError(f"adapt=tent trains norm layers, which {method.network.name} lacks. Set adapt=t3a.")
        self.optimiser, self.steps = torch.optim.Adam(weights, lr), steps

    @torch.enable_grad()
    def __call__(self, images: Tensor) -> Tensor:
        for _ in range(self.steps):
            logits = self.method(images)
            self.optimiser.zero_grad()
            entropy(logits).mean().backward()
            self.optimiser.step()
        return logits.detach()  # from before the last step

    def settled(self, batches: Iterable[Tensor]) -> Method:
        return with_statistics_of(batches, self.method)


def entropy(logits: Tensor) -> Tensor:
    logs = logits.float().log_softmax(1)
    return -(logs.exp() * logs).sum(1)
