"""3×3 convolutions with a quarter of the multiplications, for CPUs.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016. cuDNN does this on a GPU, but
PyTorch's CPU convolution is direct, and already runs at the processor's limit for multiplications. Here each
tile of the map and each kernel is transformed so that their convolution becomes an elementwise product; over
all channels, that is a batch of matrix products.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

#: Where the polynomials are evaluated, beside infinity. These round less than the usual 0, ±1, ±2.
_POINTS = (0, 1, -1, 2, -0.5)
#: With fewer channels, or fewer tiles in a batch, for each thread, the transforms cost more than they save.
_MIN_CHANNELS = 64
_MIN_TILES = 32
#: One thread takes images a few at a time, with about this many tiles, so that their transforms stay in the cache.
_TILES_PER_CHUNK = 128


class WinogradConv2d(nn.Conv2d):
    """An `nn.Conv2d` in all but rounding. Where the algorithm would not pay, or might not work, it is one."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not (_is_plain_cpu_batch(input) and _suits(self) and _is_enough_work(input, weight)):
            return super()._conv_forward(input, weight, bias)
        output = _Convolution.apply(input, weight)
        return output if bias is None else output.add_(bias[:, None, None])


def is_known_to_gain() -> bool:
    """Whether this process is like those in which the gain was measured. More threads share the transforms poorly."""
    avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
    return avx2 and torch.backends.mkl.is_available() and torch.get_num_threads() <= 2


def use_winograd(model: nn.Module) -> None:
    """Change the class of the convolutions that gain by it. Their weights, names and hooks stay."""
    for module in model.modules():
        if type(module) is nn.Conv2d and _suits(module):
            module.__class__ = WinogradConv2d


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
        return _convolve(x, weight.permute(2, 3, 0, 1).flatten(0, 1))[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        if torch.is_grad_enabled() or not all(ctx.needs_input_grad):  # a second derivative, or only one of two
            wanted = (*ctx.needs_input_grad, False)
            return torch.ops.aten.convolution_backward(
                grad, x, weight, None, (1, 1), (1, 1), (1, 1), False, (0, 0), 1, wanted
            )[:2]
        with torch.autocast("cpu", enabled=False):
            grad_x, grad_taps = _convolve(grad, weight.permute(2, 3, 0, 1).flatten(0, 1), adjoint_of=x)
        return grad_x, torch.empty_like(weight).copy_(grad_taps.unflatten(0, (3, 3)).permute(2, 3, 0, 1))


def _convolve(x: Tensor, taps: Tensor, adjoint_of: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Convolve `x` with 9×outputs×inputs taps.

    Given the forward pass's input as `adjoint_of`, `x` is the output's gradient. The input's gradient is then its
    convolution with the mirrored, transposed taps, and the taps' own comes from the same transformed tiles.
    """
    batch, _, height, width = x.shape
    side = _tile_side(x)
    of_tile, of_taps, to_tile = _transforms(side)
    if adjoint_of is not None:
        of_taps = of_taps.flip(1)
    points = len(of_tile)
    kernels = (of_taps @ taps.flatten(1)).view(points, *taps.shape[1:])
    kernels = kernels.mT if adjoint_of is None else kernels
    _, inputs, outputs = kernels.shape
    down, across = _grid(x, side)

    result = torch.empty(batch, outputs, height, width, dtype=x.dtype, memory_format=torch.channels_last)
    grad_kernels = None
    chunks = max(1, batch * down * across // (_TILES_PER_CHUNK * torch.get_num_threads() ** 2))
    step = math.ceil(batch / chunks)
    for start in range(0, batch, step):
        chunk = slice(start, start + step)
        tiles = (of_tile @ _tiles(x[chunk], side, border=1)).view(points, -1, inputs)
        products = to_tile @ torch.bmm(tiles, kernels).flatten(1)
        _untile(products.view(side, side, -1, down, across, outputs), result[chunk])
        if adjoint_of is not None:
            other = (to_tile.T @ _tiles(adjoint_of[chunk], side, border=0)).view(points, -1, outputs)
            grad_kernels = tiles.mT @ other if grad_kernels is None else grad_kernels.baddbmm_(tiles.mT, other)
    return result, taps if grad_kernels is None else (of_taps.T @ grad_kernels.flatten(1)).view(taps.shape)


def _tiles(x: Tensor, side: int, border: int) -> Tensor:
    """One row for each place in a tile and its border, holding that place of all images, tiles and channels."""
    maps = x.permute(0, 2, 3, 1)
    padding = (border, border + -x.shape[3] % side, border, border + -x.shape[2] % side)
    maps = F.pad(maps, (0, 0, *padding)) if any(padding) else maps
    extent = side + 2 * border
    return maps.unfold(1, extent, side).unfold(2, extent, side).permute(4, 5, 0, 1, 2, 3).reshape(extent**2, -1)


def _untile(tiles: Tensor, into: Tensor) -> None:
    """From side×side×B×down×across×C into B×C×H×W, without what overhangs."""
    arranged, maps = tiles.permute(2, 3, 0, 4, 1, 5), into.permute(0, 2, 3, 1)
    if arranged.numel() == maps.numel():
        maps.view(arranged.shape).copy_(arranged)
    else:
        maps.copy_(arranged.flatten(3, 4).flatten(1, 2)[:, : maps.shape[1], : maps.shape[2]])


def _tile_side(x: Tensor) -> int:
    """The one that takes fewer multiplications for this map."""
    return min((3, 4), key=lambda side: math.prod(_grid(x, side)) * (side + 2) ** 2)


def _grid(x: Tensor, side: int) -> tuple[int, int]:
    """The tiles down and across the map."""
    return math.ceil(x.shape[2] / side), math.ceil(x.shape[3] / side)


def _is_enough_work(x: Tensor, weight: Tensor) -> bool:
    tiles, threads = len(x) * math.prod(_grid(x, _tile_side(x))), torch.get_num_threads()
    return tiles >= _MIN_TILES * threads and min(weight.shape[:2]) >= _MIN_CHANNELS * threads


class _Transforms(NamedTuple):
    of_tile: Tensor
    of_taps: Tensor
    to_tile: Tensor


@cache
def _transforms(side: int) -> _Transforms:
    """The paper's Bᵀ, G and Aᵀ by Toom-Cook's construction, each for both axes at once."""

    def evaluation(coefficients: int) -> np.ndarray:
        finite = np.vander(_POINTS[: side + 1], coefficients, increasing=True)
        return np.vstack([finite, np.eye(coefficients)[-1]])

    matrices = np.linalg.inv(evaluation(side + 2)).T, evaluation(3), evaluation(side).T
    return _Transforms(*(torch.from_numpy(np.kron(each, each)).float() for each in matrices))
