"""A backbone with a linear head."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from dgbench.errors import UserError, listing
from dgbench.plugins import locate
from dgbench.settings import BackboneSettings


@dataclass(frozen=True)
class Backbone:
    """What a backbone's `build(name, image_size, weights, **options)` returns."""

    #: Maps B×3×H×W images to B×F features.
    module: nn.Module
    #: The names of the modules that the positions 0-5 stand for.
    positions: dict[int, str]


class Network(nn.Module):
    def __init__(self, name: str, backbone: Backbone, image_size: tuple[int, int], classes: int) -> None:
        super().__init__()
        self.name = name
        self.image_size = image_size
        self.positions = backbone.positions
        self.backbone = backbone.module
        self._frozen: list[nn.Module] = []
        self.head = nn.Linear(self._feature_width(), classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def freeze_backbone(self) -> None:
        """Keep its weights and BatchNorm statistics as they are. Layers attached afterwards still train."""
        self.backbone.requires_grad_(False)
        self._frozen = list(self.backbone.modules())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.training = False
        return self

    def module_names(self, positions: Sequence[int | str]) -> list[str]:
        """The backbone's modules at `positions`, each a number from 0 to 5 or a module's name."""
        modules = [name for name, _ in self.backbone.named_modules() if name]
        names = [self.positions.get(each) if isinstance(each, int) else each for each in positions]
        for position, name in zip(positions, names, strict=True):
            if name not in modules:
                numbered = ", ".join(f"{number} ({module})" for number, module in self.positions.items())
                raise UserError(
                    f"{self.name} has no position {position}. Set method.positions from: {numbered or 'no numbers'}; "
                    f"or to any module's name: {listing(sorted(modules, key=lambda n: n.count('.')), limit=20)}."
                )
        return [name for name in names if name is not None]

    def example(self) -> Tensor:
        """A blank batch, to measure shapes with."""
        return torch.zeros(2, 3, *self.image_size)

    def _feature_width(self) -> int:
        self.backbone.eval()
        try:
            with torch.no_grad():
                return int(self.backbone(self.example()).shape[1])
        except (RuntimeError, AssertionError) as error:
            height, width = self.image_size
            raise UserError(
                f"{self.name} cannot take images of {height}×{width} ({error}). Change dataset.image_size."
            ) from None
        finally:
            self.backbone.train()


def build_network(
    settings: BackboneSettings, weights: Path | None, image_size: tuple[int, int], classes: int
) -> Network:
    backbone = locate(settings.target)(settings.name, image_size, weights, **settings.options)
    return Network(settings.name, backbone, image_size, classes)
