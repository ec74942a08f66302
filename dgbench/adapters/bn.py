"""Schneider et al., "Improving robustness against common corruptions by covariate shift adaptation", NeurIPS 2020."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.adapters.base import Adapter
from dgbench.common.errors import UserError
from dgbench.methods import Method


class BatchStatistics(Adapter):
    """BatchNorm normalises each batch by its own statistics. Nothing is learnt or carried over."""

    uses_batch_statistics = True

    def __init__(self, method: Method) -> None:
        super().__init__(method)
        if not forget_statistics(method):
            raise UserError(f"adapt=bn needs BatchNorm, which {method.network.name} lacks. Set adapt=tent or t3a.")

    def __call__(self, images: Tensor) -> Tensor:
        return self.method(images)

    def settled(self, batches: Iterable[Tensor]) -> Method:
        return with_statistics_of(batches, self.method)


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]


def forget_statistics(model: nn.Module) -> int:
    """Without them, BatchNorm takes the batch's even in evaluation mode. Returns the number of such layers."""
    norms = batch_norms(model)
    for norm in norms:
        norm.running_mean = norm.running_var = None
    return len(norms)


def with_statistics_of(batches: Iterable[Tensor], method: Method) -> Method:
    """BatchNorm keeps their mean over these batches."""
    norms = batch_norms(method)
    for norm in norms:
        norm.running_mean = torch.zeros(norm.num_features, device=next(method.parameters()).device)
        norm.running_var = norm.running_mean.clone()
        norm.train().reset_running_stats()
        norm.momentum = None
    for images in batches if norms else ():
        if len(images) > 1:
            method(images)
    return method
