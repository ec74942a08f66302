"""Manifold Mixup: Verma et al., "Manifold Mixup: Better Representations by Interpolating Hidden States", ICML 2019."""

from collections.abc import Sequence

from torch import Tensor

from dgbench.methods.base import Batch, Context
from dgbench.methods.mixup import MixesLabels
from dgbench.methods.split import intercepting
from dgbench.methods.styled import feature_maps
from dgbench.methods.tensors import beside
from dgbench.style.randomness import host_generator

INPUT = "input"


class ManifoldMixup(MixesLabels):
    label_kinds = ("class", "row")  # a U-Net's skips would bypass the mix

    def __init__(self, context: Context, positions: Sequence[int | str], alpha: float) -> None:
        super().__init__(context)
        self.alpha = alpha
        hidden = feature_maps(self.network, [each for each in positions if each != INPUT])
        self.places = [INPUT] * (INPUT in positions) + list(hidden)

    def loss(self, batch: Batch) -> Tensor:
        images, random = batch.images, host_generator()
        place = self.places[random.integers(len(self.places))]
        own_share = random.beta(self.alpha, self.alpha)
        partners = beside(images, random.permutation(len(images)))

        def mix(x: Tensor) -> Tensor:
            return x.lerp(x[partners], 1 - own_share)

        if place == INPUT:
            outputs = self.network.outputs(mix(images))
        else:
            with intercepting(self.network.backbone.get_submodule(place), mix):
                outputs = self.network.outputs(images)
        return self.mixed_loss(outputs, batch.labels, partners, own_share)
