"""RandConv: Xu et al., "Robust and Generalizable Visual Representation Learning via Random Convolutions", ICLR 2021."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.methods.base import Batch, Context, Method
from dgbench.methods.tensors import beside
from dgbench.style.randomness import host_generator

_SIDES = (1, 3, 5, 7)
_VIEWS = 3


class RandConv(Method):
    """A random filter changes colours and textures, and keeps shapes. Three such views should get one answer."""

    def __init__(self, context: Context, form: Literal["mix", "image"], consistency: float) -> None:
        super().__init__(context)
        self.form, self.consistency = form, consistency

    def loss(self, batch: Batch) -> Tensor:
        views = [self.network.outputs(self._view(batch.images)) for _ in range(_VIEWS if self.consistency else 1)]
        logs = torch.stack([view.logits.float().log_softmax(1) for view in views])
        log_of_mean = logs.logsumexp(0) - math.log(len(views))
        divergence = (logs.exp() * (logs - log_of_mean)).sum(2).mean()
        self.log(penalty=divergence)
        return self.image_losses(views[0], batch.labels).mean() + self.consistency * divergence

    def _view(self, images: Tensor) -> Tensor:
        random = host_generator()
        side = int(random.choice(_SIDES))
        kernel = beside(images, random.normal(0, 1 / math.sqrt(3 * side**2), (3, 3, side, side)))
        share = random.random() if self.form == "mix" else float(random.integers(2))
        return share * F.conv2d(images, kernel, padding=side // 2) + (1 - share) * images
