"""Choosing and fetching initial weights. Naming a finished run needs this, so it avoids torch."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_file, remembered, stat_signature
from dgbench.common.registry import BUILT_IN
from dgbench.models.hub import MissingWeights, download, published, tags_of

TIMM_BACKBONE = BUILT_IN["timm_backbone"]
NONE = "none"
#: Where timm has these for a model, the first is its default here. The papers start from tv_in1k.
_RESNET_TAGS = ("tv_in1k", "a1_in1k")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar")
#: Default weights that are on no hub, each with where a person gets it.
_BY_HAND = {
    "osnet_x1_0_imagenet.pth": "torchreid's model zoo (https://drive.google.com/uc?id=1LaG1EJpHrxdAxKnSCJ_i0u-nbxSAeiFY)"
}


@dataclass(frozen=True)
class Weights:
    file: Path
    sha256: str


def choose_weights(model: str, wanted: str, tags: Sequence[str] | None, pinned: str | None, cache_dir: Path) -> str:
    """Turn `auto` into a tag or "none". `tags` are the candidates, or None to ask timm for them.

    What can be downloaded has no say, so that a command means the same on every machine.
    """
    if wanted == NONE or is_file(wanted):
        return wanted
    if wanted != "auto":
        if tags is not None and not tags:
            raise UserError(f"{model} has no pretrained weights. Set backbone.weights to none or to a file.")
        return wanted
    if tags is None:
        tags = _candidates(model, cache_dir)
    if not tags:
        return NONE
    return pinned if pinned is not None and pinned in tags else tags[0]


def fetch_weights(model: str, weights: str, cache_dir: Path) -> Weights | None:
    if weights == NONE:
        return None
    file = Path(weights).expanduser().resolve() if is_file(weights) else download(model, weights, cache_dir)
    if not file.is_file():
        cure = "Check its path."
        if weights in _BY_HAND:
            cure = (
                f"The papers start {model} from it. Get it from {_BY_HAND[weights]}, and pass backbone.weights=FILE. "
                "Or train from scratch, with backbone.weights=none."
            )
        raise MissingWeights(f"backbone.weights={weights}: there is no such file. {cure}")
    return Weights(file, remembered(cache_dir, stat_signature([file]), lambda: hash_file(file)))


def trained_with(model: str, weights: str, cache_dir: Path) -> dict[str, Any]:
    """The keys of `backbone` that the weights were trained with. A file does not say, and gets ImageNet's."""
    if weights == NONE or is_file(weights):
        return IMAGENET
    trained = published(model, weights, cache_dir)
    # timm builds every CLIP tower with GELU, unless its name says otherwise.
    options = {"act_layer": "quick_gelu"} if trained.needs_quick_gelu and "quickgelu" not in model else {}
    return {"mean": trained.mean, "std": trained.std, "options": options}


def native_size(model: str, weights: str, cache_dir: Path) -> tuple[int, int]:
    height, width = published(model, None if weights == NONE or is_file(weights) else weights, cache_dir).image_size
    return height, width


def is_file(weights: str) -> bool:
    """Rather than a tag."""
    if weights in (NONE, "auto"):
        return False
    return weights.lower().endswith(_FILE_SUFFIXES) or bool(re.search(r"[/\\]", weights)) or os.path.isfile(weights)  # noqa: PTH113 (no name makes it raise)


def _candidates(model: str, cache_dir: Path) -> list[str]:
    known = tags_of(model, cache_dir)
    if not known:
        raise UserError(f"timm has no pretrained {model}. Set backbone.weights to none or to a file.")
    return [tag for tag in _RESNET_TAGS if tag in known] or known[:1]
