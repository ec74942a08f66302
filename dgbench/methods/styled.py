"""What all methods that insert style layers share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from dgbench.errors import UserError
from dgbench.models.network import Network
from dgbench.style import StyleLayer, attach, channels_at

Layer = TypeVar("Layer", bound=StyleLayer)


def insert_layers(network: Network, positions: Sequence[int | str], make: Callable[[int], Layer]) -> list[Layer]:
    """Attach `make(channels)` at each position."""
    names = network.module_names(positions)
    try:
        channels = channels_at(network.backbone, names, network.example())
        layers = {name: make(channels[name]) for name in names}
        attach(network.backbone, layers)
    except ValueError as error:
        raise UserError(f"method.positions={list(positions)} does not suit {network.name}: {error}") from None
    return list(layers.values())
