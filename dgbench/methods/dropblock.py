"""DropBlock: Ghiasi, Lin and Le, "DropBlock: A regularization method for convolutional networks", NeurIPS 2018."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.methods.base import Context, Method
from dgbench.methods.styled import insert_layers


class DropBlockMethod(Method):
    def __init__(self, context: Context, positions: Sequence[int | str], rate: float, size: int, ramp: int) -> None:
        super().__init__(context)
        insert_layers(self.network, positions, lambda _: DropBlock(rate, size, ramp))


class DropBlock(nn.Module):
    """Zeroes squares of each image's map in all channels, at a rate that rises from 0 over `ramp` passes."""

    passes: Tensor

    def __init__(self, rate: float, size: int, ramp: int) -> None:
        super().__init__()
        self.rate = rate
        self.size = size
        self.ramp = ramp
        self.register_buffer("passes", torch.zeros((), dtype=torch.int64))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        count, _, height, width = x.shape
        rate = self.rate * (self.passes / (self.ramp - 1)).clamp(max=1) if self.ramp > 1 else self.rate
        self.passes += 1
        seeds = (torch.rand(count, 1, height, width, device=x.device) < rate / self.size**2).float()
        kept = 1 - F.max_pool2d(seeds, self.size, stride=1, padding=self.size // 2)[:, :, :height, :width]
        return x * (kept * kept.numel() / kept.sum().clamp(min=1)).to(x.dtype)

    def extra_repr(self) -> str:
        return f"rate={self.rate}, size={self.size}, ramp={self.ramp}"
