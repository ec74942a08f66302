"""torchvision's ColorJitter and RandomGrayscale for whole batches, with its own draws and order for each image."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from dgbench.common.devices import to_device
from dgbench.common.settings import AugmentSettings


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
