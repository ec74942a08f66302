"""What all methods that insert layers share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from torch import nn

from dgbench.errors import UserError
from dgbench.models.network import Network
from dgbench.style import attach, channels_at

Layer = TypeVar("Layer", bound=nn.Module)


def insert_layers(network: Network, positions: Sequence[int | str], make: Callable[[int], Layer]) -> list[Layer]:
    """Attach `make(channels)` at each position."""
    layers = {name: make(channels) for name, channels in feature_maps(network, positions).items()}
    attach(network.backbone, layers)
    return list(layers.values())


def feature_maps(network: Network, positions: Sequence[int | str]) -> dict[str, int]:
    """The name of the module at each position, and the channels of its map."""
    try:
        return channels_at(network.backbone, network.module_names(positions), network.example())
    except ValueError as error:
        raise UserError(f"method.positions={list(positions)} does not suit {network.name}: {error}") from None
