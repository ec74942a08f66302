"""ConstStyle: "Robust Domain Generalization with Unified Style Transformation", ICCV 2025."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from dgbench.errors import UserError
from dgbench.methods.base import Batch, Context, Method, Optimisers
from dgbench.methods.styled import insert_layers
from dgbench.style import ConstStyle


class ConstStyleMethod(Method):
    """Decides when the layers collect styles and when they fit their unified style."""

    def __init__(
        self,
        context: Context,
        positions: Sequence[int | str],
        p: float,
        alpha: float,
        clusters: int,
        warmup: int,
        interval: int,
        variant: Literal["gmm", "domain_label", "pretrained_features"],
        average: Literal["mean", "barycentre"],
        strength: float,
    ) -> None:
        super().__init__(context)
        self.fits_beforehand = variant == "pretrained_features"
        self.warmup_epochs = 0 if self.fits_beforehand else warmup
        if context.epochs <= self.warmup_epochs:
            raise UserError(
                f"With train.epochs={context.epochs} and method.warmup={warmup}, ConstStyle would never leave "
                f"its warm-up, which is plain ERM. Set train.epochs={warmup + 1} or more."
            )
        # No fit follows the last epoch: weights are scored with the style that they were trained with.
        self.fit_after = range(0) if self.fits_beforehand else range(warmup - 1, context.epochs - 1, interval)
        layer = partial(
            ConstStyle,
            clusters=clusters,
            alpha=alpha,
            p=p,
            strength=strength,
            grouping="domain" if variant == "domain_label" else "mixture",
            average=average,
        )
        self.layers = insert_layers(self.network, positions, layer)

    def prepare(self, batches: Callable[[], Iterable[Batch]]) -> None:
        if not self.fits_beforehand:
            return
        self.network.eval()  # the pretrained model as it is, its BatchNorm statistics included
        for layer in self.layers:
            layer.train()
        with torch.no_grad():
            for batch in batches():
                self.network(batch.images)
        self._fit()

    def begin_epoch(self, epoch: int) -> None:
        for layer in self.layers:
            layer.collecting = epoch in self.fit_after

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        for layer in self.layers:
            layer.domains = batch.domains
        return super().update(batch, optimisers)

    def end_epoch(self, epoch: int) -> None:
        if epoch in self.fit_after:
            self._fit()

    def _fit(self) -> None:
        for layer in self.layers:
            layer.fit()
