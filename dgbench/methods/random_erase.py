"""Random erasing: Zhong et al., "Random Erasing Data Augmentation", AAAI 2020."""

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator

from dgbench.common.devices import memory_format
from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.tensors import beside, per_channel
from dgbench.style.randomness import host_generator

#: Written into the normalised image, as torchreid does.
FILL = (0.485, 0.456, 0.406)
_AREAS = (0.02, 0.4)
_ASPECTS = (0.3, 1 / 0.3)
_TRIES = 100


class RandomErase(Method):
    label_kinds = ANY_LABELS

    def __init__(self, context: Context, p: float) -> None:
        super().__init__(context)
        self.p = p

    def before_step(self, batch: Batch) -> Batch:
        images, random = batch.images, host_generator()
        count, _, height, width = images.shape
        sides = _sides(count, height, width, random) * (random.random((count, 1)) < self.p)
        rows, columns = (
            beside(images, _spans(lengths, extent, random))
            for lengths, extent in zip(sides.T, (height, width), strict=True)
        )
        box = rows[:, None, :, None] & columns[:, None, None, :]
        erased = torch.where(box, per_channel(images, FILL), images)
        return replace(batch, images=erased.contiguous(memory_format=memory_format(erased.device)))


def _sides(count: int, height: int, width: int, random: Generator) -> np.ndarray:
    """Per image, the height and width of the first random box that fits, or zeros."""
    areas = random.uniform(*_AREAS, (count, _TRIES)) * height * width
    aspects = random.uniform(*_ASPECTS, (count, _TRIES))
    tries = np.sqrt(np.stack([areas * aspects, areas / aspects], axis=-1)).round().astype(np.int64)
    fits = (tries[..., 0] < height) & (tries[..., 1] < width)
    return tries[np.arange(count), fits.argmax(axis=1)] * fits.any(axis=1, keepdims=True)


def _spans(lengths: np.ndarray, extent: int, random: Generator) -> np.ndarray:
    """count×extent: true along a uniformly placed stretch of each length."""
    offsets = np.arange(extent) - random.integers(extent - lengths + 1)[:, None]
    return (offsets >= 0) & (offsets < lengths[:, None])
