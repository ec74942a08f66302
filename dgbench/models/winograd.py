"""3×3 convolutions with a fifth of the multiplications, for CPUs.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016. cuDNN does this on a GPU, but
PyTorch's CPU convolution is direct, and already runs at the processor's limit for multiplications. Here each
tile of the map and each kernel is transformed so that their convolution becomes an elementwise product; over
all channels, that is a batch of matrix products.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

#: A tile's side → the points at which the polynomials are evaluated. They come from a search for the least rounding
#: error, which for a side of 7 is a quarter of that of the usual 0, ±1, ±2, ±1/2, -1/4 and infinity.
_POINTS = {
    3: (-1.724, -0.58, 0.189, 1.0, 5.29),
    4: (-1.535, -0.652, 0.0, 0.652, 1.535, math.inf),
    6: (-3.905, -1.337, -0.748, -0.256, 0.256, 0.748, 1.337, 3.905),
    7: (-2.753, -1.254, -0.767, -0.33, 0.134, 0.585, 1.017, 1.809, 10.045),
}
#: With fewer channels, or fewer pixels in a batch, for each thread, the transforms cost more than they save.
_MIN_CHANNELS = 64
_MIN_PIXELS = 512
#: Transforming the kernels takes about as long as multiplying them with this many tiles.
_KERNEL_COST_IN_TILES = 32


class WinogradConv2d(nn.Conv2d):
    """An `nn.Conv2d` in all but rounding. Where the algorithm would not pay, or might not work, it is one."""

    #: Asked with the number of channels, once there is enough work. None says yes.
    gains: Callable[[int], bool] | None = None
    was_used = False

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not self._pays_for(input):
            return super()._conv_forward(input, weight, bias)
        self.was_used = True
        output = convolve(input, weight)
        return output if bias is None else output.add_(bias[:, None, None])

    def _pays_for(self, x: Tensor) -> bool:
        channels = min(self.in_channels, self.out_channels)
        if not (_is_plain_cpu_batch(x) and _suits(self) and _is_enough_work(x, channels)):
            return False
        return self.gains is None or self.gains(channels)


def use_winograd(model: nn.Module, gains: Callable[[int], bool] | None = None) -> None:
    """Change the class of the convolutions that suit it. Their weights, names and hooks stay."""
    for module in model.modules():
        if type(module) is nn.Conv2d and _suits(module):
            module.__class__ = WinogradConv2d
            module.gains = gains  # type: ignore[assignment]


def used_winograd(model: nn.Module) -> bool:
    return any(isinstance(module, WinogradConv2d) and module.was_used for module in model.modules())


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """`F.conv2d(x, weight, padding=1)` for 3×3 kernels."""
    return _Convolution.apply(x, weight)


def _suits(conv: nn.Conv2d) -> bool:
    geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
    wide = min(conv.in_channels, conv.out_channels) >= _MIN_CHANNELS
    return wide and geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")


def _is_plain_cpu_batch(x: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return False
    in_fp32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return x.is_cpu and in_fp32 and x.ndim == 4 and min(x.shape[2:]) >= 3


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight.permute(2, 3, 0, 1))[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        if torch.is_grad_enabled() or not all(ctx.needs_input_grad):  # a second derivative, or only one of two
            wanted = (*ctx.needs_input_grad, False)
            return torch.ops.aten.convolution_backward(
                grad, x, weight, None, (1, 1), (1, 1), (1, 1), False, (0, 0), 1, wanted
            )[:2]
        with torch.autocast("cpu", enabled=False):
            grad_x, grad_taps = _convolve(grad, weight.permute(2, 3, 0, 1), adjoint_of=x)
        return grad_x, torch.empty_like(weight).copy_(grad_taps.permute(2, 3, 0, 1))


def _convolve(x: Tensor, taps: Tensor, adjoint_of: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Convolve `x` with 3×3×outputs×inputs taps.

    Given the forward pass's input as `adjoint_of`, `x` is the output's gradient. The input's gradient is then its
    convolution with the mirrored, transposed taps, and the taps' own comes from the same transformed tiles.
    """
    batch, _, height, width = x.shape
    side = _tile_side(x)
    of_tile, of_taps, to_tile = _transforms(side)
    if adjoint_of is not None:
        of_taps = of_taps.flip(1)
    points = len(of_tile) ** 2
    kernels = _along_both_axes(of_taps, taps).view(points, *taps.shape[2:])
    kernels = kernels.mT if adjoint_of is None else kernels
    _, inputs, outputs = kernels.shape
    down, across = _grid(x, side)

    result = torch.empty(batch, outputs, height, width, dtype=x.dtype, memory_format=torch.channels_last)
    grad_kernels = None
    step = _images_per_chunk(batch, down * across, inputs)
    for start in range(0, batch, step):
        chunk = slice(start, start + step)
        tiles = _along_both_axes(of_tile, _tiles(x[chunk], side, border=1)).view(points, -1, inputs)
        products = _along_both_axes(to_tile, torch.bmm(tiles, kernels))
        _untile(products.view(side, side, -1, down, across, outputs), result[chunk])
        if adjoint_of is not None:
            other = _along_both_axes(to_tile.T, _tiles(adjoint_of[chunk], side, border=0)).view(points, -1, outputs)
            grad_kernels = tiles.mT @ other if grad_kernels is None else grad_kernels.baddbmm_(tiles.mT, other)
    return result, taps if grad_kernels is None else _along_both_axes(of_taps.T, grad_kernels).view(taps.shape)


def _along_both_axes(matrix: Tensor, squares: Tensor) -> Tensor:
    """M·S·Mᵀ for each square S, whose rows and columns come first in `squares`."""
    new, old = matrix.shape
    rows_done = (matrix @ squares.reshape(old, -1)).view(new, old, -1)
    return torch.bmm(matrix.expand(new, new, old), rows_done)


def _images_per_chunk(batch: int, tiles_per_image: int, channels: int) -> int:
    """Few, so that their transforms stay in the cache; but with as many tiles as pay for reading the kernels."""
    chunks = batch * tiles_per_image // (2 * channels * torch.get_num_threads() ** 2)
    return math.ceil(batch / max(1, chunks))


def _tiles(x: Tensor, side: int, border: int) -> Tensor:
    """Row×column×B×down×across×C, for the rows and columns of a tile and its border."""
    maps = x.permute(0, 2, 3, 1)
    padding = (border, border + -x.shape[3] % side, border, border + -x.shape[2] % side)
    maps = F.pad(maps, (0, 0, *padding)) if any(padding) else maps
    extent = side + 2 * border
    return maps.unfold(1, extent, side).unfold(2, extent, side).permute(4, 5, 0, 1, 2, 3)


def _untile(tiles: Tensor, into: Tensor) -> None:
    """From side×side×B×down×across×C into B×C×H×W, without what overhangs."""
    arranged, maps = tiles.permute(2, 3, 0, 4, 1, 5), into.permute(0, 2, 3, 1)
    if arranged.numel() == maps.numel():
        maps.view(arranged.shape).copy_(arranged)
    else:
        maps.copy_(arranged.flatten(3, 4).flatten(1, 2)[:, : maps.shape[1], : maps.shape[2]])


def _tile_side(x: Tensor) -> int:
    """The one that takes the fewest multiplications for these maps."""

    def cost(side: int) -> int:
        return (len(x) * math.prod(_grid(x, side)) + _KERNEL_COST_IN_TILES) * (side + 2) ** 2

    return min(_POINTS, key=cost)


def _grid(x: Tensor, side: int) -> tuple[int, int]:
    """The tiles down and across the map."""
    return math.ceil(x.shape[2] / side), math.ceil(x.shape[3] / side)


def _is_enough_work(x: Tensor, channels: int) -> bool:
    pixels, threads = len(x) * x.shape[2] * x.shape[3], torch.get_num_threads()
    return pixels >= _MIN_PIXELS * threads and channels >= _MIN_CHANNELS * threads


class _Transforms(NamedTuple):
    of_tile: Tensor
    of_taps: Tensor
    to_tile: Tensor


@cache
def _transforms(side: int) -> _Transforms:
    """The paper's Bᵀ, G and Aᵀ by Toom-Cook's construction."""
    # The point p is written as (cos θ, sin θ) with p = tan θ, in which infinity is no special case.
    angles = np.arctan(_POINTS[side])[:, None]

    def evaluation(coefficients: int) -> np.ndarray:
        powers = np.arange(coefficients)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    matrices = np.linalg.inv(evaluation(side + 2)).T, evaluation(3), evaluation(side).T
    return _Transforms(*(torch.from_numpy(each).float().contiguous() for each in matrices))
