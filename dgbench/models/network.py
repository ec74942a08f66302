"""A backbone with a head, or as a probe, a frozen one with a linear head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.common.errors import UserError, listing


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
    #: Whether a pass is one fixed graph, as `speed.compile` needs.
    compiles = True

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
        self.neck, self.head = _build_head(head, self.feature_width, classes, backbone.embeds)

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


EMBEDDING_WIDTH = 512


def _build_head(kind: str, width: int, classes: int, backbone_embeds: bool) -> tuple[nn.Module, nn.Linear]:
    """The neck, which makes the embedding, and the classifier on it."""
    if kind == "embedding":  # CSU's, for re-identification
        if backbone_embeds:
            return nn.Identity(), _linear(width, classes, deviation=0.01)
        neck = nn.Sequential(
            _linear(width, EMBEDDING_WIDTH, deviation=0.01), nn.BatchNorm1d(EMBEDDING_WIDTH), nn.ReLU()
        )
        return neck, _linear(EMBEDDING_WIDTH, classes, deviation=0.01)
    if kind == "bn_neck":  # ConstStyle's
        norm = nn.BatchNorm1d(width)
        norm.bias.requires_grad_(False)
        return norm, _linear(width, classes, deviation=0.001, bias=False)
    return nn.Identity(), nn.Linear(width, classes)


def _linear(inputs: int, outputs: int, deviation: float, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=deviation)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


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
