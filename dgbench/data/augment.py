"""Augmentation of whole batches on the training device.

Each image has its own draws, made on the host. Mirroring and cropping combine into one affine map
per image, so the pixels are resampled once.
"""

import numpy as np
import torch.nn.functional as F
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from dgbench.data.transfer import to_device
from dgbench.settings import AugmentSettings

ZOOM = 1.125

#: B×3×3 maps from output to input coordinates, both running from -1 to 1 across the image.
Maps = NDArray[np.float64]


def augment(images: Tensor, settings: AugmentSettings, random: Generator) -> Tensor:
    """`images` is B×3×H×W, from 0 to 1."""
    count, _, height, width = images.shape
    maps = []
    if settings.flip:
        maps.append(mirror(random.random(count) < settings.flip))
    if settings.zoom_crop:
        maps.append(zoom_crop(random.random(count) < settings.zoom_crop, random.random((count, 2)), (height, width)))
    return warp(images, maps) if maps else images


def mirror(chosen: NDArray[np.bool_]) -> Maps:
    maps = _identity(len(chosen))
    maps[chosen, 0, 0] = -1
    return maps


def zoom_crop(chosen: NDArray[np.bool_], places: NDArray[np.float64], size: tuple[int, int]) -> Maps:
    """Enlarge by an eighth, then crop to `size`. `places` (x and y, from 0 to 1) say where."""
    extent = np.array(size[::-1])
    enlarged = np.round(extent * ZOOM)
    corner = np.round(places * (enlarged - extent))
    return np.where(chosen[:, None, None], _window(corner / enlarged, extent / enlarged), np.eye(3))


def warp(images: Tensor, maps: list[Maps]) -> Tensor:
    """Apply the steps that `maps` describe, first to last."""
    combined = _identity(len(images))
    for step in maps:
        combined = combined @ step
    theta = to_device(combined[:, :2].astype(np.float32), images.device)
    grid = F.affine_grid(theta, list(images.shape), align_corners=False)
    # Clamping the grid repeats the edge pixels, as padding_mode="border" would where it is implemented.
    for axis, extent in enumerate(images.shape[:1:-1]):
        grid[..., axis].clamp_(1 / extent - 1, 1 - 1 / extent)
    return F.grid_sample(images, grid, align_corners=False)


def _window(corner: NDArray[np.float64], extent: NDArray[np.float64]) -> Maps:
    """Crops whose top left corners and extents (x, y) are given as shares of the image."""
    maps = _identity(len(corner))
    maps[:, [0, 1], [0, 1]] = extent
    maps[:, :2, 2] = 2 * corner + extent - 1
    return maps


def _identity(count: int) -> Maps:
    return np.tile(np.eye(3), (count, 1, 1))
