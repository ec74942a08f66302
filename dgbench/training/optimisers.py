"""The recipe's optimiser, once per parameter set of a method."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.settings import TrainSettings
from dgbench.methods import Method
from dgbench.models.network import Network
from dgbench.runs.tensors import Tensors, copied, under_prefix
from dgbench.training.device import Runtime

Group = dict[str, Any]

_GROUP_KEYS = ("params", "lr", "lr_scale", "weight_decay", "betas")


class RecipeOptimisers:
    def __init__(self, method: Method, settings: TrainSettings, runtime: Runtime) -> None:
        self.runtime = runtime
        groups = {name: _as_groups(members, settings) for name, members in method.parameter_sets().items()}
        shares = _shares_of_the_rate(method, settings)
        self.scheduled = {name: _optimiser(each, shares, settings, runtime) for name, each in groups.items()}
        own = method.own_optimisers()
        if both := sorted(own.keys() & self.scheduled.keys()):
            raise UserError(f"own_optimisers() and parameter_sets() both have a set called {both[0]}. Rename one.")
        self.optimisers = self.scheduled | own
        groups |= {name: optimiser.param_groups for name, optimiser in own.items()}
        self.parameters = {name: [p for group in each for p in group["params"]] for name, each in groups.items()}

    def step(self, loss: Tensor, name: str = "main") -> None:
        self.backward(loss, name)
        self.apply(name)

    def backward(self, loss: Tensor, name: str = "main") -> None:
        if loss.numel() != 1:
            raise UserError(
                f"A method's loss must be one number, but has the shape {tuple(loss.shape)}. Take its mean."
            )
        with self.runtime.autocast(enabled=False):
            self._named(name).zero_grad()
            loss.backward(inputs=self.parameters[name])

    def apply(self, name: str = "main") -> None:
        with self.runtime.autocast(enabled=False):
            self._named(name).step()

    def reset(self, name: str = "main") -> None:
        self._named(name).state.clear()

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

    def set_weight_decay(self, decay: float) -> None:
        for optimiser in self.scheduled.values():
            for group in optimiser.param_groups:
                if not group["has_own_decay"]:
                    group["weight_decay"] = decay

    def state(self) -> Tensors:
        state = {
            f"{name}/{index}/{key}": value
            for name, optimiser in self.optimisers.items()
            for index, parameter in enumerate(self.parameters[name])
            for key, value in optimiser.state.get(parameter, {}).items()
        }
        if others := [key for key, value in state.items() if not isinstance(value, Tensor)]:
            raise UserError(f"The optimiser's state {others[0]} is no tensor, so it cannot be saved. Keep it as one.")
        return copied(state)

    def load_state(self, tensors: Tensors) -> None:
        for name, optimiser in self.optimisers.items():
            for path, value in under_prefix(name, tensors).items():
                index, key = path.split("/")
                parameter = self.parameters[name][int(index)]
                # In the parameter's memory format, as the optimiser made it: another may round differently.
                is_counter = key == "step" or value.shape != parameter.shape
                optimiser.state[parameter][key] = value if is_counter else torch.empty_like(parameter).copy_(value)

    def _named(self, name: str) -> torch.optim.Optimizer:
        if name not in self.optimisers:
            raise UserError(f"The method has no parameter set called {name}. {suggest(name, self.optimisers)}")
        return self.optimisers[name]


def _as_groups(members: Iterable[nn.Parameter] | Iterable[Group], settings: TrainSettings) -> list[Group]:
    """Each with its trainable `params` and its share of the scheduled rate, `lr_scale`."""
    given: list[Any] = list(members)
    if not any(isinstance(each, Mapping) for each in given):
        given = [{"params": given}]
    groups = []
    for each in given:
        if not (isinstance(each, Mapping) and "params" in each and each.keys() <= set(_GROUP_KEYS)):
            raise UserError(
                "A set of parameter_sets() holds either parameters or groups. A group is a dict with `params`, "
                f"and any of {listing(_GROUP_KEYS[1:])}."
            )
        group = dict(each)
        parameters = [group["params"]] if isinstance(group["params"], Tensor) else group["params"]
        group["params"] = [parameter for parameter in parameters if parameter.requires_grad]
        group["lr_scale"] = group.get("lr_scale", 1.0) * (group.pop("lr", settings.lr) / settings.lr)
        groups.append(group)
    return groups


def _shares_of_the_rate(method: Method, settings: TrainSettings) -> dict[nn.Parameter, float]:
    """For the backbones' parameters. All others get the whole rate."""
    shares: dict[nn.Parameter, float] = {}
    if settings.backbone_lr_scale == 0:  # it is frozen, so what can still learn in it was attached by the method
        return shares
    for backbone in (module.backbone for module in method.modules() if isinstance(module, Network)):
        layers: list[Group] = [{"params": backbone.parameters(), "lr_scale": 1.0}]
        if settings.layer_decay < 1:
            layers = _layers(backbone, settings.layer_decay)
        shares |= {each: layer["lr_scale"] * settings.backbone_lr_scale for layer in layers for each in layer["params"]}
    return shares


def _layers(backbone: nn.Module, decay: float) -> list[Group]:
    """As timm counts them for its own models. In any other, each child that has weights is one."""
    if hasattr(backbone, "group_matcher"):
        from timm.optim import param_groups_layer_decay

        return param_groups_layer_decay(backbone, layer_decay=decay)
    children = [own for child in backbone.children() if (own := list(child.parameters()))]
    return [{"params": own, "lr_scale": decay**depth} for depth, own in enumerate(reversed(children))]


def _optimiser(
    given: list[Group], shares: Mapping[nn.Parameter, float], settings: TrainSettings, runtime: Runtime
) -> torch.optim.Optimizer:
    groups = []
    for group in given:
        for share in sorted({1.0, *shares.values()}):
            members = [each for each in group["params"] if shares.get(each, 1.0) == share]
            own = {"params": members, "lr_scale": group["lr_scale"] * share, "has_own_decay": "weight_decay" in group}
            groups.append(group | own)
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, settings.momentum, weight_decay=settings.weight_decay)
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    # A CPU's default makes ten passes over the weights. A GPU's is batched already.
    return kind(groups, settings.lr, weight_decay=settings.weight_decay, fused=runtime.device.type == "cpu" or None)
