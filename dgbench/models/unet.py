"""A U-Net: the decoder of segmentation-models-pytorch, on the maps of any convolutional backbone.

Its own encoders would rename the modules and bring other weights, so the maps are taken by hooks.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import torch
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.models.network import Backbone, Network, Outputs

#: Of the decoder's blocks, as in smp's Unet. A backbone with fewer resolutions has the last few.
_WIDTHS = (256, 128, 64, 32, 16)


class UNet(Network):
    """Its logits are B×classes×H×W. Its features are the backbone's, for methods that align those."""

    compiles = False

    def __init__(self, name: str, backbone: Backbone, image_size: tuple[int, int], classes: int) -> None:
        super().__init__(name, backbone, image_size, classes)
        channels = self._last_map_of_each_size()
        self.skips, widths = list(channels), _WIDTHS[-len(channels) :]
        self.decoder = UnetDecoder([3, *channels.values()], widths, n_blocks=len(widths))
        self.head = nn.Conv2d(widths[-1], classes, 3, padding=1)  # type: ignore[assignment]

    def outputs(self, images: Tensor) -> Outputs:
        features, maps = self._with_maps(images, self.skips)
        decoded = self.decoder([images, *(maps[name] for name in self.skips)])
        if self.dropout:
            decoded = nn.functional.dropout2d(decoded, self.dropout, self.training)
        return Outputs(features, features, self.head(decoded))

    def _with_maps(self, images: Tensor, names: Iterable[str]) -> tuple[Tensor, dict[str, Tensor]]:
        """These hooks come after those of any style layer, and so see what it gave."""
        maps: dict[str, Tensor] = {}

        def keep(name: str, module: nn.Module, inputs: object, output: Tensor) -> None:
            maps[name] = output

        with ExitStack() as hooks:
            for name in names:
                hooks.enter_context(self.backbone.get_submodule(name).register_forward_hook(partial(keep, name)))
            return self.backbone(images), maps

    def _last_map_of_each_size(self) -> dict[str, int]:
        """Its module's name → its channels, from the largest map to the smallest."""
        names = dict.fromkeys([*self.positions.values(), *dict(self.backbone.named_children())])
        self.backbone.eval()
        with torch.no_grad():
            maps = self._with_maps(self.example(), names)[1]
        self.backbone.train()
        (height, width), last = self.image_size, {}
        for name, each in maps.items():
            is_a_map = isinstance(each, Tensor) and each.ndim == 4 and 1 < each.shape[2] < height
            if is_a_map and abs(each.shape[3] - width * each.shape[2] / height) <= max(1, width / height):
                last[each.shape[2]] = name, each.shape[1]
        if len(last) < 2:
            raise UserError(
                f"A U-Net needs a backbone with maps of several sizes, which {self.name} lacks at this "
                "dataset.image_size. Set a convolutional one, such as resnet18, efficientnet_b0 or convnext_tiny."
            )
        return dict(last[side] for side in sorted(last, reverse=True)[-len(_WIDTHS) :])
