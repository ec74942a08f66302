"""T3A: Iwasawa and Matsuo, "Test-Time Classifier Adjustment Module", NeurIPS 2021."""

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
        self.supports = self.head.weight.detach()  # each row counts as a feature
        self.logits = self.head(self.supports).detach()

    def __call__(self, images: Tensor) -> Tensor:
        outputs = self.method.network.outputs(images)
        features = outputs.embedding.float()
        supports, logits = torch.cat([self.supports, features]), torch.cat([self.logits, outputs.logits.float()])
        surest_first = entropy(logits).argsort(stable=True)
        members = F.one_hot(logits[surest_first].argmax(1), self.head.out_features)
        is_kept = (members.cumsum(0) * members).sum(1) <= self.most
        self.supports, self.logits = supports[surest_first][is_kept], logits[surest_first][is_kept]
        return features @ F.normalize(members[is_kept].T.float() @ F.normalize(self.supports)).T
