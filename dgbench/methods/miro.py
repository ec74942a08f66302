"""MIRO: Cha et al., "Domain Generalization by Mutual-Information Regularization with Pre-trained Models", ECCV 2022."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.models.network import Network
from dgbench.style import channels_at

_FIRST_VARIANCE, _LEAST_VARIANCE = 0.1, 1e-5
_VARIANCES_LR_SCALE = 10


class MIRO(Method):
    """Keeps the network's maps near those of its initial weights, within a variance that each channel learns."""

    label_kinds = ANY_LABELS
    shapes_features = True

    def __init__(self, context: Context, weight: float, batch_norm: Literal["frozen", "recipe"] = "recipe") -> None:
        super().__init__(context)
        if batch_norm == "frozen" and _has_measured_statistics(self.network):
            self.network.freeze_batch_norm()
        self.weight = weight
        self.names = [name for position, name in self.network.positions.items() if position > 0]
        if not self.names:
            raise UserError(
                f"MIRO compares maps at the positions 1 to 5, and {self.network.name} has none. Set another backbone."
            )
        self.initial = context.new_network(context.classes).requires_grad_(False)
        self.initial.freeze_backbone()
        start = math.log(math.expm1(_FIRST_VARIANCE - _LEAST_VARIANCE))  # which softplus undoes
        channels = channels_at(self.network.backbone, self.names, self.network.example())
        self.spreads = nn.ParameterList(torch.full([channels[name]], start) for name in self.names)

    def parameter_sets(self) -> dict[str, list[dict[str, Any]]]:
        spreads = {"params": self.spreads.parameters(), "lr_scale": _VARIANCES_LR_SCALE}
        return {"main": [{"params": self.network.parameters()}, spreads]}

    def loss(self, batch: Batch) -> Tensor:
        with _recording(self.network, self.names) as maps:
            risk = self.task_loss(batch.images, batch.labels)
        with _recording(self.initial, self.names) as initial_maps, torch.no_grad():
            self.initial.backbone(batch.images)
        penalty = torch.stack(list(map(_surprise, maps, initial_maps, self.spreads))).sum()
        self.log(penalty=penalty)
        return risk + self.weight * penalty


def _has_measured_statistics(network: Network) -> bool:
    """One that starts from scratch has none that are worth keeping."""
    return any(bool(each.any()) for name, each in network.backbone.named_buffers() if name.endswith("running_mean"))


def _surprise(ours: Tensor, initial: Tensor, spread: Tensor) -> Tensor:
    """The Gaussian's negative log-likelihood, but for a constant."""
    variance = F.softplus(spread) + _LEAST_VARIANCE
    channel_axis = 1 if ours.ndim == 4 and ours.shape[1] == len(variance) else -1
    squares = (ours - initial).float().square().movedim(channel_axis, -1)
    return (squares.mean(tuple(range(ours.ndim - 1))) / variance + variance.log()).mean() / 2


@contextmanager
def _recording(network: Network, names: Sequence[str]) -> Iterator[list[Tensor]]:
    maps: list[Tensor] = []
    with ExitStack() as hooks:
        for name in names:
            module = network.backbone.get_submodule(name)
            # A copy, since the next layer may work in place.
            hooks.enter_context(module.register_forward_hook(lambda _, __, output: maps.append(output.clone())))
        yield maps
