"""MMD: Li et al., "Domain Generalization with Adversarial Feature Learning", CVPR 2018, in DomainBed's form."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor

from dgbench.common.devices import without_autocast
from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.domains import risks

_GAMMAS = (0.001, 0.01, 0.1, 1, 10, 100, 1000)


class MMD(Method):
    """Penalises the maximum mean discrepancy between the features of each pair of sources."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    shapes_features = True

    def __init__(self, context: Context, weight: float) -> None:
        super().__init__(context)
        self.weight = weight

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network.outputs(batch.images)
        with without_autocast(batch.images.device):
            penalty = discrepancy(outputs.features.float(), batch.rows_by_domain())
        self.log(penalty=penalty)
        return risks(self.image_losses(outputs, batch.labels), batch).mean() + self.weight * penalty


def discrepancy(features: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """`sources` holds each one's rows."""
    # Not by expanding the square, which in fp32 leaves a feature visibly apart from itself.
    distances = (features[:, None] - features[None]).square().sum(2)
    kernel = torch.stack([torch.exp(-gamma * distances) for gamma in _GAMMAS]).sum(0)

    def mean(rows: Tensor, columns: Tensor) -> Tensor:
        return kernel[rows][:, columns].mean()

    pairs = [mean(d, d) + mean(e, e) - 2 * mean(d, e) for d, e in combinations(sources, 2)]
    return torch.stack(pairs).mean() if pairs else features.new_zeros(())
