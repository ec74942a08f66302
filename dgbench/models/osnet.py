"""OSNet x1.0: Zhou et al., "Omni-Scale Feature Learning for Person Re-Identification", ICCV 2019.

Its modules have the names that its authors' weight files use.
"""

from collections import OrderedDict
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.models.network import Backbone
from dgbench.models.state import load_state

WIDTH = 512


class Gate(nn.Module):
    """Scales each channel by a function of all channels' means."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(width, width // 16, 1)
        self.fc2 = nn.Conv2d(width // 16, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(F.relu(self.fc1(x.mean((2, 3), keepdim=True)))).sigmoid()


class Block(nn.Module):
    """Four streams of growing receptive field, summed under one gate."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1 = _unit(inputs, width)
        self.conv2a = _light_unit(width)
        self.conv2b, self.conv2c, self.conv2d = (
            nn.Sequential(*(_light_unit(width) for _ in range(depth))) for depth in (2, 3, 4)
        )
        self.gate = Gate(width)
        self.conv3 = _unit(width, outputs, activated=False)
        self.downsample = nn.Identity() if inputs == outputs else _unit(inputs, outputs, activated=False)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.conv1(x)
        merged = sum(self.gate(stream(narrow)) for stream in (self.conv2a, self.conv2b, self.conv2c, self.conv2d))
        return F.relu(self.conv3(merged) + self.downsample(x))


def build(name: str, image_size: tuple[int, int], weights: Path | None) -> Backbone:
    model = _named(
        conv1=_unit(3, 64, kernel=7, stride=2),
        maxpool=nn.MaxPool2d(3, stride=2, padding=1),
        conv2=nn.Sequential(Block(64, 256), Block(256, 256), _transition(256)),
        conv3=nn.Sequential(Block(256, 384), Block(384, 384), _transition(384)),
        conv4=nn.Sequential(Block(384, WIDTH), Block(WIDTH, WIDTH)),
        conv5=_unit(WIDTH, WIDTH),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU()),
    )
    model.apply(_initialise)
    if weights is not None:
        load_state(model, weights)
    # As in CSU's code, position 0 follows the stem's BatchNorm and ReLU.
    return Backbone(model, dict(enumerate(["conv1", "maxpool", "conv2", "conv3", "conv4", "conv5"])), embeds=True)


def _unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, activated: bool = True) -> nn.Module:
    return _named(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        bn=nn.BatchNorm2d(outputs),
        act=nn.ReLU(inplace=True) if activated else nn.Identity(),
    )


def _light_unit(width: int) -> nn.Module:
    return _named(
        conv1=nn.Conv2d(width, width, 1, bias=False),
        conv2=nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
        bn=nn.BatchNorm2d(width),
        act=nn.ReLU(inplace=True),
    )


def _transition(width: int) -> nn.Module:
    return nn.Sequential(_unit(width, width), nn.AvgPool2d(2))


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    if isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.01)
    if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)
