"""From cached bytes to the tensors that a network takes."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from dgbench.common.devices import memory_format, to_device, without_autocast
from dgbench.common.settings import AugmentSettings
from dgbench.data.batching.augment import augment
from dgbench.data.images.sources import Pixels

Channels = tuple[float, float, float]


class Preprocessor:
    def __init__(self, mean: Channels, std: Channels, augmentation: AugmentSettings, device: torch.device) -> None:
        self.augmentation = augmentation
        self.device = device
        self.mean, self.std = (to_device(np.array(each, np.float32), device).view(3, 1, 1) for each in (mean, std))

    def __call__(
        self, pixels: Pixels | Tensor, random: Generator | None = None, aspects: np.ndarray | None = None
    ) -> Tensor:
        """Normalised B×3×H×W images from B×H×W×3 bytes; augmented if given a generator."""
        pixels = pixels if isinstance(pixels, Tensor) else to_device(pixels, self.device)
        images = pixels.permute(0, 3, 1, 2).float().div_(255)
        if random is not None:
            # A bf16 sampling grid would misplace pixels.
            with without_autocast(self.device):
                images = augment(images, self.augmentation, random, aspects)
        return images.sub_(self.mean).div_(self.std).contiguous(memory_format=memory_format(self.device))


class AsTheyAre(Preprocessor):
    """For cached features, which were made from preprocessed images."""

    def __call__(
        self, pixels: Pixels | Tensor, random: Generator | None = None, aspects: np.ndarray | None = None
    ) -> Tensor:
        return pixels if isinstance(pixels, Tensor) else to_device(pixels, self.device)
