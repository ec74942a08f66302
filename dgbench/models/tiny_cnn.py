"""The demo's backbone: small enough to train in seconds, with all six positions."""

from collections import OrderedDict
from pathlib import Path

from torch import nn

from dgbench.models.network import Backbone
from dgbench.models.state import load_state


def build(name: str, image_size: tuple[int, int], weights: Path | None) -> Backbone:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv=nn.Conv2d(3, 16, 5, stride=2, padding=2, bias=False),
        norm=nn.BatchNorm2d(16),
        act=nn.ReLU(),
        stage1=_stage(16, 16, stride=1),
        stage2=_stage(16, 32, stride=2),
        stage3=_stage(32, 64, stride=2),
        stage4=_stage(64, 64, stride=1),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
    )
    model = nn.Sequential(layers)
    if weights is not None:
        load_state(model, weights)
    return Backbone(model, {0: "conv", 1: "act", 2: "stage1", 3: "stage2", 4: "stage3", 5: "stage4"})


def _stage(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride=stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )
