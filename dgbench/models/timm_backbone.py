"""Any timm model as a backbone."""

import difflib
import sys
from pathlib import Path
from typing import Any

import timm
from timm.models import ResNet
from torch import nn

from dgbench.common.errors import UserError, object_to_training
from dgbench.models.network import Backbone
from dgbench.models.state import load_state

# As in CSU's code, position 0 is the stem's convolution, before its BatchNorm and ReLU.
RESNET_POSITIONS = {0: "conv1", 1: "maxpool", 2: "layer1", 3: "layer2", 4: "layer3", 5: "layer4"}
_HARMLESS_WASTE = 0.02


def require_model(name: str) -> None:
    if "." in name or not timm.is_model(name):
        close = difflib.get_close_matches(name, timm.list_models(), n=3)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise UserError(f"Unknown backbone {name}.{hint} `dgbench train --help` and timm.list_models() name them all.")


def build(name: str, image_size: tuple[int, int], weights: Path | None, **options: Any) -> Backbone:
    require_model(name)
    default = timm.models.get_pretrained_cfg(name)
    if default is None or not default.fixed_input_size:
        model = _loaded(name, weights, options)
    else:
        model = _loaded_at(image_size, default.input_size[1:], name, weights, options)
    _require_whole_patches(model, image_size)
    return Backbone(model, timm_positions(model))


def _loaded_at(
    size: tuple[int, int], native: tuple[int, int], name: str, weights: Path | None, options: dict[str, Any]
) -> nn.Module:
    """Most weights are resized to fit. Those that hold a value for each pair of places, like LeViT's, are not."""
    try:
        return _loaded(name, weights, {"img_size": size, **options})
    except UserError:
        _loaded(name, weights, {"img_size": native, **options})  # raises if the size is not the cause
        raise UserError(
            f"{name}{' with these weights' if weights else ''} fits images of {native[0]}×{native[1]}, and not of "
            f"{size[0]}×{size[1]}. Set dataset.image_size=native."
        ) from None


def _loaded(name: str, weights: Path | None, options: dict[str, Any]) -> nn.Module:
    try:
        model: nn.Module = timm.create_model(name, **{"num_classes": 0, **options})
    except (RuntimeError, TypeError, AssertionError) as error:
        raise UserError(f"timm could not build {name} ({error}). Check backbone.options.") from None
    if weights is not None:
        # Not through timm's own loading, which leaves random whatever a file lacks. Its filter for this
        # family of models renames old keys and resizes position embeddings.
        adapt = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
        load_state(model, weights, adapt)
    return model


def _require_whole_patches(model: nn.Module, image_size: tuple[int, int]) -> None:
    """A network that cuts the image into patches drops what is left over at the right and the bottom."""
    first = next((module for module in model.modules() if isinstance(module, nn.Conv2d)), None)
    pads_or_refuses = getattr(model, "dynamic_img_size", False) or any(
        getattr(module, "dynamic_img_pad", False) for module in model.modules()
    )
    if first is None or first.kernel_size != first.stride or first.padding != (0, 0) or pads_or_refuses:
        return
    patch = first.stride[0]
    height, width = (side - side % patch for side in image_size)
    wasted = 1 - height * width / (image_size[0] * image_size[1])
    if wasted > _HARMLESS_WASTE:
        object_to_training(
            f"The backbone's patches of {patch} px cover only {height}×{width} of the {image_size[0]}×{image_size[1]} "
            f"pixels, so it would ignore {wasted:.0%} of each image. "
            f"Set dataset.image_size to a multiple of {patch}."
        )


def timm_positions(model: nn.Module) -> dict[int, str]:
    """ResNet's six; elsewhere 0 and 1 in the stem, and 2-5 after its stages or its quarters."""
    if isinstance(model, ResNet):
        return RESNET_POSITIONS
    modules = dict(model.named_modules())
    info: Any = getattr(model, "feature_info", [])
    stages = [stage["module"] for stage in getattr(info, "info", info) if stage["module"] in modules]
    if len(stages) > 5:  # a transformer lists every block
        stages = [stages[len(stages) * quarter // 4 - 1] for quarter in range(1, 5)]
    positions = dict(enumerate(stages, start=1 if len(stages) == 5 else 2))
    first_conv = next((name for name, module in modules.items() if isinstance(module, nn.Conv2d)), None)
    if first_conv is not None:
        positions[0] = first_conv
        stem = first_conv.partition(".")[0]
        if stem != first_conv and not any(stage.partition(".")[0] == stem for stage in stages):
            positions.setdefault(1, stem)
    return dict(sorted(positions.items()))
