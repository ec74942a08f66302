"""ConstStyle: "Robust Domain Generalization with Unified Style Transformation", ICCV 2025."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch

from dgbench.methods.base import ANY_LABELS, Batch, Batches, Context, Method
from dgbench.methods.styled import insert_layers
from dgbench.style import ConstStyle


class ConstStyleMethod(Method):
    """Decides when the layers collect styles and when they fit their unified style."""

    label_kinds = ANY_LABELS
    compiles = True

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
        solver: Literal["torch", "sklearn"] = "torch",
    ) -> None:
        super().__init__(context)
        self.fits_beforehand = variant == "pretrained_features"
        self.warmup_epochs = 0 if self.fits_beforehand else warmup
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
            solver=solver,
        )
        self.layers = insert_layers(self.network, positions, layer)

    def prepare(self, batches: Batches) -> None:
        if self.fits_beforehand:
            self.network.eval()  # the pretrained model as it is, its BatchNorm statistics included
            self._fit_on(batches)

    def begin_epoch(self, epoch: int) -> None:
        for layer in self.layers:
            layer.collecting = epoch in self.fit_after

    def before_step(self, batch: Batch) -> Batch:
        for layer in self.layers:
            layer.domains = batch.domains
        return batch

    def end_epoch(self, epoch: int) -> None:
        if epoch in self.fit_after:
            for layer in self.layers:
                layer.fit()

    def after_averaging(self, batches: Batches) -> None:
        if not self.fits_beforehand:
            self._fit_on(batches)

    @torch.no_grad()
    def _fit_on(self, batches: Batches) -> None:
        for layer in self.layers:
            layer.train()
            layer.collecting = True
        for batch in batches():
            self.network(self.before_step(batch).images)
        for layer in self.layers:
            layer.fit()
            layer.collecting = False
