"""The recipe's optimiser, once per parameter set of a method, and its learning-rate schedule."""

import math

import torch
from torch import Tensor, nn

from dgbench.engine.device import Runtime
from dgbench.methods import Method
from dgbench.models.network import Network
from dgbench.runs.checkpoint import Tensors, copied, under_prefix
from dgbench.settings import TrainSettings


def learning_rate(settings: TrainSettings, epoch: int, share_of_epoch: float) -> float:
    """A function of the position alone, so that a schedule has no state to resume."""
    elapsed = epoch + (share_of_epoch if settings.schedule_per == "step" else 0)
    if settings.schedule == "cosine":
        return settings.lr * (1 + math.cos(math.pi * elapsed / settings.epochs)) / 2
    if settings.schedule == "step":
        return settings.lr * 0.1 ** (epoch // settings.decay_every)
    return settings.lr


class RecipeOptimisers:
    def __init__(self, method: Method, settings: TrainSettings, runtime: Runtime) -> None:
        self.runtime = runtime
        self.parameters = {
            name: [parameter for parameter in parameters if parameter.requires_grad]
            for name, parameters in method.parameter_sets().items()
        }
        networks = [module for module in method.modules() if isinstance(module, Network)]
        in_backbones = {parameter for network in networks for parameter in network.backbone.parameters()}
        self.optimisers = {name: _optimiser(each, in_backbones, settings) for name, each in self.parameters.items()}

    def step(self, loss: Tensor, name: str = "main") -> None:
        optimiser = self.optimisers[name]
        with self.runtime.autocast(enabled=False):
            optimiser.zero_grad()
            loss.backward(inputs=self.parameters[name])
            optimiser.step()
        torch.clear_autocast_cache()  # it holds low-precision copies of the weights just changed

    def set_learning_rate(self, rate: float) -> None:
        for optimiser in self.optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = rate * group["lr_scale"]

    def state(self) -> Tensors:
        return copied(
            {
                f"{name}/{index}/{key}": value
                for name, optimiser in self.optimisers.items()
                for index, parameter in enumerate(self.parameters[name])
                for key, value in optimiser.state.get(parameter, {}).items()
            }
        )

    def load_state(self, tensors: Tensors) -> None:
        for name, optimiser in self.optimisers.items():
            for path, value in under_prefix(name, tensors).items():
                index, key = path.split("/")
                parameter = self.parameters[name][int(index)]
                # In the parameter's memory format, as the optimiser made it: another may round differently.
                optimiser.state[parameter][key] = value if key == "step" else torch.empty_like(parameter).copy_(value)


def _optimiser(
    parameters: list[nn.Parameter], in_backbones: set[nn.Parameter], settings: TrainSettings
) -> torch.optim.Optimizer:
    groups = [
        {"params": [each for each in parameters if each in in_backbones], "lr_scale": settings.backbone_lr_scale},
        {"params": [each for each in parameters if each not in in_backbones], "lr_scale": 1.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, settings.momentum, weight_decay=settings.weight_decay)
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return kind(groups, settings.lr, weight_decay=settings.weight_decay)
