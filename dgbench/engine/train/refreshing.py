"""Makes a usable model of averaged parameters, whose feature statistics no training step has seen."""

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.methods import Batches, Method


@torch.no_grad()
def adopt_average(copy: Method, trained: Method, weights: Tensor, batches: Batches) -> None:
    """Give `copy` the state of `trained`, with `weights` as its network's parameters and statistics to match."""
    copy.load_state_dict(trained.state_dict())
    parameters = averaged_parameters(copy)
    for parameter, values in zip(parameters, weights.split([each.numel() for each in parameters]), strict=True):
        parameter.copy_(values.view(parameter.shape))
    for part in copy.parts:
        copy.train()
        part.after_averaging(batches)
    copy.train()
    # Those of a frozen backbone stay in evaluation mode, and keep their statistics.
    norms = [module for module in copy.network.modules() if isinstance(module, _BatchNorm) and module.training]
    for seen, batch in enumerate(batches() if norms else (), start=1):
        for norm in norms:
            norm.momentum = 1 / seen  # the plain mean over these batches
        copy.network(batch.images)


def averaged_parameters(method: Method) -> list[torch.nn.Parameter]:
    return [parameter for parameter in method.network.parameters() if parameter.requires_grad]
