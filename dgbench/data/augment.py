"""Augmentation of whole batches on the training device.

Each image has its own draws, made on the host. Mirroring, turning and zooming combine into one affine
map per image, so the pixels are resampled once.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from dgbench.common.devices import to_device
from dgbench.common.settings import AugmentSettings
from dgbench.data.masks import IGNORED

ZOOM = 1.125

#: B×3×3 maps from output to input coordinates, both running from -1 to 1 across the image.
Maps = NDArray[np.float64]


def augment(
    images: Tensor,
    settings: AugmentSettings,
    random: Generator,
    aspects: np.ndarray | None = None,
    masks: Tensor | None = None,
) -> Tensor:
    """`images` is B×3×H×W, from 0 to 1. `aspects` are their originals' widths over heights.

    `masks`, B×H×W, are moved with them, in place.
    """
    count, _, height, width = images.shape
    maps = []
    if settings.flip:
        maps.append(mirror(random.random(count) < settings.flip))
    if settings.quarter_turn:
        maps.append(quarter_turns(random.integers(4, size=count) * (random.random(count) < settings.quarter_turn)))
    if settings.zoom_crop:
        maps.append(zoom_crop(random.random(count) < settings.zoom_crop, random.random((count, 2)), (height, width)))
    if settings.min_area < 1:
        maps.append(resized_crop(count, settings.min_area, random, aspects))
    if maps:
        images = warp(images, maps, masks=masks)
    if settings.pad_crop:
        pixels = random.integers(-settings.pad_crop, settings.pad_crop + 1, (count, 2))
        images = warp(images, [shift(pixels, (height, width))], black_outside=True, masks=masks)
    images = recolour(images, settings, random)
    return trivially_augmented(images, settings.trivial, random) if settings.trivial else images


def trivially_augmented(images: Tensor, probability: float, random: Generator) -> Tensor:
    """Müller and Hutter, ICCV 2021: one of 14 changes, at a random strength. It changes `images` in place."""
    from torchvision.transforms.v2 import TrivialAugmentWide

    change = TrivialAugmentWide()
    with torch.random.fork_rng([]):  # it draws from the generator that the methods use
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        for row in np.flatnonzero(random.random(len(images)) < probability):
            images[row] = change(images[row].clamp(0, 1))
    return images


def mirror(chosen: NDArray[np.bool_]) -> Maps:
    maps = _identity(len(chosen))
    maps[chosen, 0, 0] = -1
    return maps


def quarter_turns(turns: NDArray[np.int64]) -> Maps:
    one = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    return np.stack([np.linalg.matrix_power(one, times) for times in range(4)])[turns]


def shift(pixels: NDArray[np.int64], size: tuple[int, int]) -> Maps:
    """The crop whose corner lies `pixels` (x and y) from the image's."""
    return _window(pixels / size[::-1], np.ones(pixels.shape))


def resized_crop(count: int, min_area: float, random: Generator, aspects: np.ndarray | None = None) -> Maps:
    """As torchvision's RandomResizedCrop: the first of ten random boxes that fits, or else the largest central one."""
    own = np.ones((count, 1)) if aspects is None else aspects[:, None]
    area = random.uniform(min_area, 1, (count, 10))
    aspect = np.exp(random.uniform(np.log(3 / 4), np.log(4 / 3), (count, 10))) / own
    tries = np.sqrt(np.stack([area * aspect, area / aspect], axis=-1))
    central = np.stack([4 / 3 / own, 4 / 3 * own], axis=-1).clip(max=1)
    tries = np.concatenate([tries, central], axis=1)
    first = (tries <= 1).all(axis=-1).argmax(axis=1)
    extent, places = tries[np.arange(count), first], random.random((count, 2))
    places[first == 10] = 0.5
    return _window(places * (1 - extent), extent)


def zoom_crop(chosen: NDArray[np.bool_], places: NDArray[np.float64], size: tuple[int, int]) -> Maps:
    """Enlarge by an eighth, then crop to `size`. `places` (x and y, from 0 to 1) say where."""
    extent = np.array(size[::-1])
    enlarged = np.round(extent * ZOOM)
    corner = np.round(places * (enlarged - extent))
    return np.where(chosen[:, None, None], _window(corner / enlarged, extent / enlarged), np.eye(3))


def warp(images: Tensor, maps: list[Maps], black_outside: bool = False, masks: Tensor | None = None) -> Tensor:
    """Apply the steps that `maps` describe, first to last. Where the image is padded, its mask is ignored."""
    combined = _identity(len(images))
    for step in maps:
        combined = combined @ step
    theta = to_device(combined[:, :2].astype(np.float32), images.device)
    grid = F.affine_grid(theta, list(images.shape), align_corners=False)
    if not black_outside:
        # This repeats the edge pixels, as padding_mode="border" would on the devices that implement it.
        for axis, extent in enumerate((images.shape[3], images.shape[2])):
            grid[..., axis].clamp_(1 / extent - 1, 1 - 1 / extent)
    if masks is not None:
        moved = F.grid_sample((masks[:, None] - IGNORED).float(), grid, mode="nearest", align_corners=False)
        masks.copy_(moved[:, 0] + IGNORED)
    return F.grid_sample(images, grid, align_corners=False)


def _window(corner: NDArray[np.float64], extent: NDArray[np.float64]) -> Maps:
    """Crops whose top left corners and extents (x, y) are given as shares of the image."""
    maps = _identity(len(corner))
    maps[:, [0, 1], [0, 1]] = extent
    maps[:, :2, 2] = 2 * corner + extent - 1
    return maps


def _identity(count: int) -> Maps:
    return np.tile(np.eye(3), (count, 1, 1))


def recolour(images: Tensor, settings: AugmentSettings, random: Generator) -> Tensor:
    """`images` is B×3×H×W, from 0 to 1, and may be changed in place."""
    count = len(images)
    steps = [(step, strength) for step in _STEPS if (strength := getattr(settings, step.__name__))]
    if steps:
        orders = random.permuted(np.tile(np.arange(len(steps)), (count, 1)), axis=1)
        for turn in orders.T:
            for place, (step, strength) in enumerate(steps):
                chosen = np.flatnonzero(turn == place)
                bounds = (-strength, strength) if step is hue else (max(0, 1 - strength), 1 + strength)
                _apply(step, images, chosen, random.uniform(*bounds, len(chosen)))
    if settings.grey:
        chosen = np.flatnonzero(random.random(count) < settings.grey)
        _apply(saturation, images, chosen, np.zeros(len(chosen)))
    return images


def brightness(images: Tensor, factors: Tensor) -> Tensor:
    return (images * factors).clamp_(0, 1)


def contrast(images: Tensor, factors: Tensor) -> Tensor:
    return _luma(images).mean((2, 3), keepdim=True).lerp(images, factors).clamp_(0, 1)


def saturation(images: Tensor, factors: Tensor) -> Tensor:
    return _luma(images).lerp(images, factors).clamp_(0, 1)


def hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate around the HSV colour wheel by a share of a full turn."""
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    sixths = torch.where(
        value == red, green - blue, torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    ) / chroma.clamp_min(1e-12)
    phase = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1).add_(6 * turns).remainder_(6)
    return value - chroma * torch.minimum(phase, 4 - phase).clamp_(0, 1)


_STEPS = (brightness, contrast, saturation, hue)


def _luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def _apply(step: Callable[[Tensor, Tensor], Tensor], images: Tensor, chosen: np.ndarray, amounts: np.ndarray) -> None:
    if len(chosen):
        rows = to_device(chosen, images.device)
        per_image = to_device(amounts.astype(np.float32), images.device).view(-1, 1, 1, 1)
        images.index_copy_(0, rows, step(images.index_select(0, rows), per_image))
