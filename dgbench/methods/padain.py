"""pAdaIN: Nuriel, Benaim and Wolf, "Permuted AdaIN: Reducing the Bias Towards Global Statistics in Image
Classification", CVPR 2021.
"""

from collections.abc import Sequence

from torch import nn

from dgbench.methods.base import Context, Method
from dgbench.methods.styled import insert_layers
from dgbench.style import PAdaIN

_SHORTCUTS = {"downsample", "shortcut"}


class PAdaINMethod(Method):
    compiles = True

    def __init__(self, context: Context, positions: Sequence[int | str], p: float) -> None:
        super().__init__(context)
        convolutions = [
            name
            for name, module in self.network.backbone.named_modules()
            if isinstance(module, nn.Conv2d) and _SHORTCUTS.isdisjoint(name.split("."))
        ]
        places = [place for each in positions for place in (convolutions if each == "convolutions" else [each])]
        insert_layers(self.network, places, lambda _: PAdaIN(p=p))
