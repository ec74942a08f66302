"""CutMix: Yun et al., "CutMix: Regularization Strategy to Train Strong Classifiers with Localizable Features",
ICCV 2019.
"""

import math

from numpy.random import Generator
from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context
from dgbench.methods.mixup import MixesLabels
from dgbench.methods.tensors import beside
from dgbench.style.randomness import host_generator


class CutMix(MixesLabels):
    label_kinds = ANY_LABELS

    def __init__(self, context: Context, p: float, alpha: float) -> None:
        super().__init__(context)
        self.p = p
        self.alpha = alpha

    def loss(self, batch: Batch) -> Tensor:
        images, random = batch.images, host_generator()
        if random.random() >= self.p:
            return super().loss(batch)
        side_share = math.sqrt(1 - random.beta(self.alpha, self.alpha))
        rows, columns = (_span(extent, side_share, random) for extent in images.shape[2:])
        partners = beside(images, random.permutation(len(images)))
        patches = images[:, :, rows, columns]
        mixed = images.clone()
        mixed[:, :, rows, columns] = patches[partners]
        if self.context.task.label_kind == "mask":
            masks = batch.labels.clone()
            masks[:, rows, columns] = batch.labels[partners, rows, columns]
            return self.task_loss(mixed, masks)
        return self.mixed_loss(
            self.network.outputs(mixed), batch.labels, partners, 1 - patches.numel() / images.numel()
        )


def _span(extent: int, share: float, random: Generator) -> slice:
    """Around a uniform centre, and clipped at the image's edge."""
    centre, reach = int(random.integers(extent)), int(extent * share) // 2
    return slice(max(centre - reach, 0), min(centre + reach, extent))
