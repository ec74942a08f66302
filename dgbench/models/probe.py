"""A linear head on a frozen backbone."""

import torch
from torch import Tensor, nn

from dgbench.models.network import Backbone, Network, Outputs


class Probe(Network):
    """The logits are all that it learns, so a method that aligns features is given those."""

    def __init__(self, name: str, backbone: Backbone, image_size: tuple[int, int], classes: int) -> None:
        super().__init__(name, backbone, image_size, classes)
        self.freeze_backbone()
        self.feature_width = classes

    def classify(self, features: Tensor) -> Outputs:
        outputs = super().classify(features)
        return outputs._replace(features=outputs.logits)


class ProbeOnFeatures(Probe):
    """Takes features in place of images, and so needs no backbone."""

    def __init__(self, name: str, image_size: tuple[int, int], classes: int, width: int) -> None:
        self.width = width
        super().__init__(name, Backbone(nn.Identity(), {}), image_size, classes)

    def example(self) -> Tensor:
        return torch.zeros(2, self.width)


def frozen_state(model: nn.Module) -> dict[str, Tensor]:
    """The part of its state that a run does not store, since it is that of the initial weights."""
    state: dict[str, Tensor] = {}
    for name, module in model.named_modules():
        if isinstance(module, Probe):
            state |= module.backbone.state_dict(prefix=f"{name}.backbone.")
    return state
