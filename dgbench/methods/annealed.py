"""The schedule that IRM and VREx share."""

from abc import abstractmethod

from torch import Tensor

from dgbench.methods.base import Batch, Context, Method, Optimisers
from dgbench.methods.domains import risks


class AnnealedPenalty(Method):
    """The sources' mean risk + a penalty, whose weight is 1 before the step `anneal`, and `weight` from then on."""

    starts_with = "anneal"

    def __init__(self, context: Context, weight: float, anneal: int | None, select_early: bool = True) -> None:
        super().__init__(context)
        self.weight = weight
        self.anneal = context.steps // 10 if anneal is None else anneal  # DomainBed's is 500 of 5,001
        self.warmup_steps = 0 if select_early else self.anneal

    @abstractmethod
    def penalty(self, logits: Tensor, risks: Tensor, batch: Batch) -> Tensor: ...

    def before_update(self, batch: Batch, optimisers: Optimisers) -> None:
        if batch.step == self.anneal:
            optimisers.reset()  # Adam's averages are of gradients of another size

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network.outputs(batch.images)
        by_source = risks(self.image_losses(outputs, batch.labels), batch)
        penalty = self.penalty(outputs.logits.float(), by_source, batch)
        self.log(nll=by_source.mean(), penalty=penalty)
        return by_source.mean() + (self.weight if batch.step >= self.anneal else 1) * penalty
