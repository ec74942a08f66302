"""Learning from CLIP as well as from the labels, under `train.teacher`. The trained network needs no teacher.

The soft answers are RISE's (Huang et al., ICCV 2023), and the embeddings VL2V-ADiP's (Addepalli et al., CVPR 2024).
"""

from functools import cached_property
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.methods.base import Batch, Context, Method
from dgbench.methods.tensors import per_channel
from dgbench.models.clip import Teacher

#: RISE's.
_TEMPERATURE = 3.0
#: RISE gives the soft answers 0.1 to 0.9, by the dataset. The middle is tuned to none.
_SHARE_OF_SOFT_ANSWERS = 0.5
#: It starts from random weights, unlike the network.
_PROJECTION_LR_SCALE = 10


class Distillation(Method):
    def __init__(self, context: Context, teacher: Teacher) -> None:
        super().__init__(context)
        self.teacher = teacher
        self.projection = nn.Linear(self.network.feature_width, teacher.published.outputs)

    def parameter_sets(self) -> dict[str, list[dict[str, Any]]]:
        projection = {"params": self.projection.parameters(), "lr_scale": _PROJECTION_LR_SCALE}
        return {"main": [{"params": self.network.parameters()}, projection]}

    def loss(self, batch: Batch) -> Tensor:
        images, context = batch.images, self.context
        seen = self.teacher.embed(images * per_channel(images, context.std) + per_channel(images, context.mean))
        outputs = self.network.outputs(images)
        ours, its = (
            F.log_softmax(logits.float() / _TEMPERATURE, 1) for logits in (outputs.logits, seen @ self._texts.T)
        )
        disagreement = _TEMPERATURE**2 * F.kl_div(ours, its, reduction="batchmean", log_target=True)
        projected = self.projection(outputs.features).float()
        likeness = F.cosine_similarity(projected, seen) + F.cosine_similarity(projected, self._texts[batch.labels])
        distance = 1 - likeness.mean() / 2
        self.log(disagreement=disagreement, distance=distance)
        return self.image_losses(outputs, batch.labels).mean().lerp(disagreement, _SHARE_OF_SOFT_ANSWERS) + distance

    @cached_property
    def _texts(self) -> Tensor:
        return self.teacher.head(self.context.class_names).to(self.projection.weight.device)
