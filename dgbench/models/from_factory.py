"""Any module that a program makes, as a backbone."""

import copy
import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.models.network import Backbone
from dgbench.models.state import load_state
from dgbench.models.timm_backbone import RESNET_POSITIONS, timm_positions

_POSITIONS = 6


def new_backbone(factory: Any) -> Backbone:
    """Always a copy: a factory may hand out the same layers each time, which would carry one run into the next."""
    made = factory
    if callable(factory) and not isinstance(factory, nn.Module):
        try:
            inspect.signature(factory).bind()
        except TypeError as error:
            raise UserError(f"backbone is called with no arguments ({error}). Write lambda: MyNet(...).") from None
        made = factory()
    if isinstance(made, nn.Module):
        made = Backbone(made, _positions(made))
    if not isinstance(made, Backbone):
        raise UserError(f"backbone gives a {type(made).__name__}. Give a name, or a function that makes an nn.Module.")
    return replace(made, module=copy.deepcopy(made.module))


def build(factory: Any, name: str, image_size: tuple[int, int], weights: Path | None) -> Backbone:
    backbone = new_backbone(factory)
    if weights is not None:
        load_state(backbone.module, weights)
    backbone.module.register_forward_hook(_as_features)
    return backbone


def _as_features(module: nn.Module, inputs: object, output: object) -> Tensor:
    if isinstance(output, Tensor) and output.ndim in (2, 4):
        return output if output.ndim == 2 else output.mean((2, 3))
    found = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise UserError(f"{type(module).__name__} returns {found}. Make it return B×F features, or B×F×H×W maps.")


def _positions(module: nn.Module) -> dict[int, str]:
    """The usual ones of a ResNet or a timm model; else its convolutions, evenly spread if it has more than six."""
    modules = dict(module.named_modules())
    if set(RESNET_POSITIONS.values()) <= modules.keys():
        return RESNET_POSITIONS
    if hasattr(module, "feature_info"):
        return timm_positions(module)
    convolutions = [name for name, each in modules.items() if name and isinstance(each, nn.Conv2d)]
    if len(convolutions) <= _POSITIONS:
        return dict(enumerate(convolutions))
    last = len(convolutions) - 1
    return {position: convolutions[position * last // (_POSITIONS - 1)] for position in range(_POSITIONS)}
