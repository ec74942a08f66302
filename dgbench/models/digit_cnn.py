"""The four-layer network that ConstStyle's released code trains on Digit5."""

from collections import OrderedDict
from pathlib import Path

from torch import nn

from dgbench.models.network import Backbone
from dgbench.models.state import load_state

WIDTH = 64
BLOCKS = (1, 2, 3, 4)


def build(name: str, image_size: tuple[int, int], weights: Path | None) -> Backbone:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for block in BLOCKS:
        conv = nn.Conv2d(3 if block == 1 else WIDTH, WIDTH, 3, padding=1)
        nn.init.kaiming_normal_(conv.weight, mode="fan_in", nonlinearity="relu")
        layers |= {f"conv{block}": conv, f"relu{block}": nn.ReLU(), f"pool{block}": nn.MaxPool2d(2)}
    model = nn.Sequential(layers | {"flatten": nn.Flatten()})
    if weights is not None:
        load_state(model, weights)
    # Style layers sit between a block's ReLU and its pooling.
    return Backbone(model, {block: f"relu{block}" for block in BLOCKS})
