"""T3A: Iwasawa and Matsuo, "Test-Time Classifier Adjustment Module", NeurIPS 2021."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from dgbench.adapters.base import Adapter
from dgbench.adapters.tent import entropy
from dgbench.methods import Method


class T3A(Adapter):
    """Each class's weights become the mean direction of the features that the head most surely gives to it."""

    runs_on_features = True

    def __init__(self, method: Method, supports: int) -> None:
        super().__init__(method)
        if not (isinstance(supports, int) and supports >= 1):
            raise ValueError("supports must be a whole number from 1")
        self.most, self.head = supports, method.network.head
        # Each row of the head counts as a feature.
        self.supports, self.labels, self.entropies = _as_supports(self.head.weight, self.head(self.head.weight))

    def __call__(self, images: Tensor) -> Tensor:
        outputs = self.method.network.outputs(images)
        features = outputs.embedding.float()
        known = self.supports, self.labels, self.entropies
        supports, labels, entropies = map(torch.cat, zip(known, _as_supports(features, outputs.logits), strict=True))

        order = entropies.argsort(stable=True)
        order = order[labels[order].argsort(stable=True)]  # class by class, and in each the surest first
        sizes = labels.bincount()
        ranks = torch.arange(len(order), device=order.device) - (sizes.cumsum(0) - sizes)[labels[order]]
        kept = order[ranks < self.most]
        self.supports, self.labels, self.entropies = supports[kept], labels[kept], entropies[kept]
        return features @ self._directions().T

    def settled(self, batches: Iterable[Tensor]) -> Method:
        self.head.weight.copy_(self._directions())
        if self.head.bias is not None:
            self.head.bias.zero_()
        return self.method

    def _directions(self) -> Tensor:
        sums = self.supports.new_zeros(self.head.out_features, self.supports.shape[1])
        return F.normalize(sums.index_add_(0, self.labels, self.supports))


def _as_supports(features: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All that is kept of them: each one's direction, its class, and how unsure the head is of that."""
    return F.normalize(features.detach().float()), logits.argmax(1), entropy(logits.detach())
