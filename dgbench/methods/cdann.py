"""CDANN: Li et al., "Deep Domain Generalization via Conditional Invariant Adversarial Networks", ECCV 2018."""

from typing import Any

from torch import Tensor, nn

from dgbench.methods.base import Context
from dgbench.methods.dann import DANN


class CDANN(DANN):
    """DANN, whose discriminator is told the class, and weights all classes alike."""

    runs_on_features = True

    def __init__(self, context: Context, **options: Any) -> None:
        super().__init__(context, **options)
        self.class_embedding = nn.Embedding(context.classes, self.network.feature_width)

    def shown_to_discriminator(self, features: Tensor, labels: Tensor) -> Tensor:
        return features + self.class_embedding(labels)

    def mean_over_images(self, losses: Tensor, labels: Tensor) -> Tensor:
        of_same_class = (labels[:, None] == labels).sum(1)
        return (losses / (self.context.classes * of_same_class)).sum()
