"""The recipe's optimiser, once per parameter set of a method, and its learning-rate schedule."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dgbench.engine.device import Runtime
from dgbench.errors import UserError
from dgbench.methods import Method
from dgbench.models.network import Network
from dgbench.runs.checkpoint import Tensors, copied, under_prefix
from dgbench.settings import TrainSettings


def learning_rate(settings: TrainSettings, epoch: int, share_of_epoch: float) -> float:
    """A function of the position alone, so that a schedule has no state to resume."""
    elapsed = epoch + (share_of_epoch if settings.schedule_per == "step" else 0)
    rate = settings.lr
    if elapsed < settings.lr_warmup:
        rate *= 0.01 + 0.99 * elapsed / settings.lr_warmup
    if settings.schedule == "cosine":
        return rate * (1 + math.cos(math.pi * elapsed / settings.epochs)) / 2
    if settings.schedule == "step":
        decays = sum(epoch >= at for at in settings.decay_at) if settings.decay_at else epoch // settings.decay_every
        return rate * 0.1**decays
    return rate


class RecipeOptimisers:
    def __init__(self, method: Method, settings: TrainSettings, runtime: Runtime) -> None:
        self.runtime = runtime
        self.parameters = {
            name: [parameter for parameter in parameters if parameter.requires_grad]
            for name, parameters in method.parameter_sets().items()
        }
        networks = [module for module in method.modules() if isinstance(module, Network)]
        in_backbones = {parameter for network in networks for parameter in network.backbone.parameters()}
        self.scheduled = {
            name: _optimiser(each, in_backbones, settings, runtime) for name, each in self.parameters.items()
        }
        own = method.own_optimisers()
        for name in own.keys() & self.scheduled.keys():
            raise UserError(f"own_optimisers() and parameter_sets() both have a set called {name}. Rename one.")
        self.parameters |= {
            name: [p for group in each.param_groups for p in group["params"]] for name, each in own.items()
        }
        self.optimisers = self.scheduled | own

    def step(self, loss: Tensor, name: str = "main") -> None:
        if loss.numel() != 1:
            raise UserError(f"A method's loss must be one number, but has the shape {tuple(loss.shape)}. Take its mean")
        optimiser = self.optimisers[name]
        with self.runtime.autocast(enabled=False):
            optimiser.zero_grad()
            loss.backward(inputs=self.parameters[name])
            optimiser.step()

    def step_together(self, losses: Mapping[str, Tensor], max_norms: Mapping[str, float] | None = None) -> None:
        gradients = {}
        with self.runtime.autocast(enabled=False):
            # A set may be empty, as under a frozen backbone. Two sets may share parameters.
            for name in filter(self.parameters.get, losses):
                self.optimisers[name].zero_grad()
                losses[name].backward(inputs=self.parameters[name], retain_graph=True)
                if max_norms and name in max_norms:
                    nn.utils.clip_grad_norm_(self.parameters[name], max_norms[name])
                gradients[name] = [parameter.grad for parameter in self.parameters[name]]
            for name, own in gradients.items():
                for parameter, gradient in zip(self.parameters[name], own, strict=True):
                    parameter.grad = gradient
                self.optimisers[name].step()

    def set_learning_rate(self, rate: float) -> None:
        for optimiser in self.scheduled.values():
            for group in optimiser.param_groups:
                group["lr"] = rate * group["lr_scale"]

    def state(self) -> Tensors:
        state = {
            f"{name}/{index}/{key}": value
            for name, optimiser in self.optimisers.items()
            for index, parameter in enumerate(self.parameters[name])
            for key, value in optimiser.state.get(parameter, {}).items()
        }
        for key in (key for key, value in state.items() if not isinstance(value, Tensor)):
            raise UserError(f"The optimiser's state {key} is no tensor, so it cannot be saved. Keep it as one")
        return copied(state)

    def load_state(self, tensors: Tensors) -> None:
        for name, optimiser in self.optimisers.items():
            for path, value in under_prefix(name, tensors).items():
                index, key = path.split("/")
                parameter = self.parameters[name][int(index)]
                # In the parameter's memory format, as the optimiser made it: another may round differently.
                is_counter = key == "step" or value.shape != parameter.shape
                optimiser.state[parameter][key] = value if is_counter else torch.empty_like(parameter).copy_(value)


def _optimiser(
    parameters: list[nn.Parameter], in_backbones: set[nn.Parameter], settings: TrainSettings, runtime: Runtime
) -> torch.optim.Optimizer:
    groups = [
        {"params": [each for each in parameters if each in in_backbones], "lr_scale": settings.backbone_lr_scale},
        {"params": [each for each in parameters if each not in in_backbones], "lr_scale": 1.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, settings.momentum, weight_decay=settings.weight_decay)
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    # A CPU's default makes ten passes over the weights. A GPU's is batched already.
    return kind(groups, settings.lr, weight_decay=settings.weight_decay, fused=runtime.device.type == "cpu" or None)
