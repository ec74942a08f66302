"""EQRM: Eastwood et al., "Probable Domain Generalization via Quantile Risk Minimization", NeurIPS 2022."""

from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from dgbench.methods.base import ANY_LABELS, Batch, Context, Method, Optimisers
from dgbench.methods.domains import risks

_BISECTIONS = 32
#: Keeps the bandwidth and its gradient finite where all risks are equal.
_LEAST_VARIANCE = 1e-12


class EQRM(Method):
    """After `burn_in` steps of ERM, minimises a high quantile of the sources' risks, with an optimiser of its own."""

    label_kinds = ANY_LABELS
    runs_on_features = True
    compares_domains = True
    starts_with = "burn_in"

    def __init__(
        self, context: Context, quantile: float, burn_in: int | None, lr: float | None, select_early: bool = True
    ) -> None:
        super().__init__(context)
        self.quantile = quantile
        # DomainBed's are 2,500 of 5,001 steps, and 1e-6 after a rate of 5e-5.
        self.burn_in = context.steps // 2 if burn_in is None else burn_in
        self.lr = context.lr / 50 if lr is None else lr
        self.warmup_steps = 0 if select_early else self.burn_in

    def parameter_sets(self) -> dict[str, list[dict[str, Any]]]:
        weights = list(self.parameters())
        return {"main": [{"params": weights}], "quantile": [{"params": weights, "lr": self.lr}]}

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        by_source = risks(self.image_losses(self.network.outputs(batch.images), batch.labels), batch)
        is_burnt_in = batch.step >= self.burn_in
        loss = smoothed_quantile(by_source, self.quantile) if is_burnt_in else by_source.mean()
        optimisers.step(loss, "quantile" if is_burnt_in else "main")
        return loss


def smoothed_quantile(values: Tensor, quantile: float) -> Tensor:
    """The Q with mean Φ((Q − values) / b) = quantile, where b is the bandwidth of a Gaussian kernel."""
    if len(values) == 1:
        return values[0]
    bandwidth = 1.06 * len(values) ** -0.2 * values.var().clamp(min=_LEAST_VARIANCE).sqrt()
    with torch.no_grad():
        shift = bandwidth * NormalDist().inv_cdf(min(max(quantile, 1e-9), 1 - 1e-9))
        low, high = values.min() + shift, values.max() + shift
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_below = torch.special.ndtr((middle - values) / bandwidth).mean() < quantile
            low, high = torch.where(is_below, middle, low), torch.where(is_below, high, middle)
        distances = ((low + high) / 2 - values) / bandwidth
        shares = (-distances.square() / 2).softmax(0)
    # This is Q, and has Q's true gradient, which differentiating the bisection would not give.
    return (shares * (values + bandwidth * distances)).sum()
