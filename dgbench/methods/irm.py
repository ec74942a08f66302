"""IRMv1: Arjovsky et al., "Invariant Risk Minimization", 2019, in DomainBed's form."""

import torch
from torch import Tensor

from dgbench.methods.annealed import AnnealedPenalty
from dgbench.methods.base import Batch


class IRM(AnnealedPenalty):
    """Penalises each source's wish to rescale the logits."""

    runs_on_features = True
    compares_domains = True
    compares_images = True

    def penalty(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor:
        # Per image, the derivative of its cross-entropy in a scale on the logits, at 1.
        slopes = (logits.softmax(1) * logits).sum(1) - logits.gather(1, batch.labels[:, None])[:, 0]
        # The product of two halves' means estimates the squared mean without bias.
        halves = [(slopes[rows[0::2]], slopes[rows[1::2]]) for rows in batch.rows_by_domain() if len(rows) > 1]
        products = [even.mean() * odd.mean() for even, odd in halves]
        return torch.stack(products).mean() if products else logits.new_zeros(())
