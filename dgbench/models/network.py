"""A backbone with a head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.common.errors import UserError, listing
from dgbench.models.heads import build_head


@dataclass(frozen=True)
class Backbone:
    """What a backbone's `build(name, image_size, weights, **options)` returns."""

    #: Maps B×3×H×W images to B×F features.
    module: nn.Module
    #: The names of the modules that the positions 0-5 stand for.
    positions: dict[int, str]
    #: Whether it ends in an embedding layer of its own.
    embeds: bool = False


class Outputs(NamedTuple):
    #: The backbone's, B×F.
    features: Tensor
    #: What the classifier takes and retrieval compares. Under a linear head, the features themselves.
    embedding: Tensor
    logits: Tensor


class Network(nn.Module):
    def __init__(
        self, name: str, backbone: Backbone, image_size: tuple[int, int], classes: int, head: str = "linear"
    ) -> None:
        super().__init__()
        self.name = name
        self.image_size = image_size
        self.positions = backbone.positions
        self.backbone = backbone.module
        #: The probability of zeroing a feature in training.
        self.dropout = 0.0
        self._frozen: list[nn.Module] = []
        self.feature_width = self._feature_width()
        self.neck, self.head = build_head(head, self.feature_width, classes, backbone.embeds)

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images).logits

    def outputs(self, images: Tensor) -> Outputs:
        return self.classify(self.backbone(images))

    def classify(self, features: Tensor) -> Outputs:
        if self.dropout:
            features = nn.functional.dropout(features, self.dropout, self.training)
        embedding = self.neck(features)
        return Outputs(features, embedding, self.head(embedding))

    def freeze_backbone(self) -> None:
        """Keep its weights and BatchNorm statistics as they are. Layers attached afterwards still train."""
        self.backbone.requires_grad_(False)
        self._frozen = list(self.backbone.modules())

    def freeze_batch_norm(self) -> None:
        """Keep the backbone's statistics as they are. The scales and shifts still train."""
        self._frozen += [module for module in self.backbone.modules() if isinstance(module, _BatchNorm)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.training = False
        return self

    def module_names(self, positions: Sequence[int | str], key: str = "method.positions") -> list[str]:
        """The backbone's modules at `positions`, each a number from 0 to 5 or a module's name."""
        modules = [name for name, _ in self.backbone.named_modules() if name]
        names = [self.positions.get(each) if isinstance(each, int) else each for each in positions]
        for position, name in zip(positions, names, strict=True):
            if name not in modules:
                numbered = ", ".join(f"{number} ({module})" for number, module in self.positions.items())
                raise UserError(
                    f"{self.name} has no position {position}. Set {key} from: {numbered or 'no numbers'}; "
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
