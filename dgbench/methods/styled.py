"""What all methods that insert layers share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from torch import Size, nn

from dgbench.common.errors import UserError, object_to_training
from dgbench.models.network import Network
from dgbench.style import StyleLayer, attach
from dgbench.style.attachment import shapes_at

Layer = TypeVar("Layer", bound=nn.Module)


def insert_layers(network: Network, positions: Sequence[int | str], make: Callable[[int], Layer]) -> list[Layer]:
    """Attach `make(channels)` at each position."""
    shapes = feature_maps(network, positions)
    layers = {name: make(shape[1]) for name, shape in shapes.items()}
    if layers and all(isinstance(layers[name], StyleLayer) and shapes[name][2:].numel() == 1 for name in layers):
        object_to_training(
            f"At method.positions={list(positions)} the maps have shrunk to one pixel, which has no style, so the "
            "method would train as ERM does. Choose earlier positions, or raise dataset.image_size."
        )
    attach(network.backbone, layers)
    return list(layers.values())


def feature_maps(network: Network, positions: Sequence[int | str]) -> dict[str, Size]:
    """The name of the module at each position, and the shape of its map."""
    try:
        return shapes_at(network.backbone, network.module_names(positions), network.example())
    except ValueError as error:
        raise UserError(f"method.positions={list(positions)} does not suit {network.name}: {error}") from None
