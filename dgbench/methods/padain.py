"""pAdaIN: Nuriel, Benaim and Wolf, "Permuted AdaIN: Reducing the Bias Towards Global Statistics in Image
Classification", CVPR 2021.
"""

from collections.abc import Sequence

from torch import nn

from dgbench.methods.base import Context, Method
from dgbench.methods.styled import insert_layers
from dgbench.style import PAdaIN

#: Shortcuts, and the parts of a convolution that LoRA has wrapped.
_LEFT_OUT = {"downsample", "shortcut", "base_layer", "lora_A", "lora_B"}


class PAdaINMethod(Method):
    compiles = True
    compares_images = True

    def __init__(self, context: Context, positions: Sequence[int | str], p: float) -> None:
        super().__init__(context)
        convolutions = [
            name
            for name, module in self.network.backbone.named_modules()
            if isinstance(getattr(module, "base_layer", module), nn.Conv2d) and _LEFT_OUT.isdisjoint(name.split("."))
        ]
        places = [place for each in positions for place in (convolutions if each == "convolutions" else [each])]
        insert_layers(self.network, places, lambda _: PAdaIN(p=p))
