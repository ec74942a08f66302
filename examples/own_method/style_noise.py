"""A method outside dgbench: Gaussian noise on each channel's mean and deviation."""

import torch
from torch import Tensor, nn

from dgbench.methods import Context, Method, insert_layers
from dgbench.style import restyle


class Noise(nn.Module):
    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.shape[2] * x.shape[3] == 1:  # one location has no deviation
            return x
        return restyle(x, self.perturb)

    def perturb(self, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
        spread = self.strength * std.detach()
        return mean + spread * torch.randn_like(mean), std + spread * torch.randn_like(std)


class StyleNoise(Method):
    def __init__(self, context: Context, positions: list[int], strength: float) -> None:
        super().__init__(context)
        insert_layers(self.network, positions, lambda channels: Noise(strength))
