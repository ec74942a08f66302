"""WideResNet-16-4 as ConstStyle trains it on CIFAR: pre-activation blocks, leaky ReLUs, no dropout."""

from collections import OrderedDict
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.models.network import Backbone
from dgbench.models.state import load_state

SLOPE = 0.01


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.norm1 = nn.BatchNorm2d(inputs)
        self.conv1 = _conv(inputs, outputs, 3, stride)
        self.norm2 = nn.BatchNorm2d(outputs)
        self.conv2 = _conv(outputs, outputs, 3)
        self.shortcut = _conv(inputs, outputs, 1, stride) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        activated = F.leaky_relu(self.norm1(x), SLOPE, inplace=True)
        residual = self.conv2(F.leaky_relu(self.norm2(self.conv1(activated)), SLOPE, inplace=True))
        return residual + (x if self.shortcut is None else self.shortcut(activated))


def build(name: str, image_size: tuple[int, int], weights: Path | None) -> Backbone:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        stem=_conv(3, 16, 3),
        group1=_group(16, 64, stride=1),
        group2=_group(64, 128, stride=2),
        group3=_group(128, 256, stride=2),
        norm=nn.BatchNorm2d(256),
        act=nn.LeakyReLU(SLOPE),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
    )
    model = nn.Sequential(layers)
    if weights is not None:
        load_state(model, weights)
    return Backbone(model, {1: "stem", 2: "group1", 3: "group2", 4: "group3"})


def _group(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(Block(inputs, outputs, stride), Block(outputs, outputs, stride=1))


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv
