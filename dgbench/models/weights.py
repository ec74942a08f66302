"""Choosing and fetching initial weights. Naming a finished run needs this, so it avoids torch."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dgbench.errors import UserError
from dgbench.files import locked, write_atomically
from dgbench.hashing import hash_file, hash_value, remembered, stat_signature
from dgbench.models.hub import download, published, tags_of

log = logging.getLogger(__name__)

TIMM_BACKBONE = "dgbench.models.timm_backbone.build"
NONE = "none"
PAPERS_TAG = "tv_in1k"
_RESNET_TAGS = (PAPERS_TAG, "a1_in1k")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar")


@dataclass(frozen=True)
class Weights:
    file: Path
    sha256: str


def choose_weights(model: str, wanted: str, tags: Sequence[str] | None, pinned: str | None, cache_dir: Path) -> str:
    """Turn `auto` into a tag or "none". `tags` are the candidates, or None to ask timm for them."""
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
    if pinned is not None and pinned in tags:
        return pinned
    return _first_available(model, tags, cache_dir)


def require_papers_weights(model: str, cache_dir: Path) -> str:
    try:
        download(model, PAPERS_TAG, cache_dir)
    except UserError:
        raise UserError(
            f"The papers start from {model}'s {PAPERS_TAG} weights, which could not be downloaded from huggingface.co. "
            "Pass torchvision's V1 file as backbone.weights=FILE. Or give up the comparison with published "
            "values: backbone.weights=a1_in1k, or budget=laptop."
        ) from None
    return PAPERS_TAG


def fetch_weights(model: str, weights: str, cache_dir: Path) -> Weights | None:
    if weights == NONE:
        return None
    file = Path(weights).expanduser().resolve() if is_file(weights) else download(model, weights, cache_dir)
    if not file.is_file():
        raise UserError(f"backbone.weights={weights}: there is no such file. Check its path.")
    return Weights(file, remembered(cache_dir, stat_signature([file]), lambda: hash_file(file)))


def normalisation(model: str, weights: str, cache_dir: Path) -> dict[str, list[float]]:
    """The input mean and deviation that the weights were trained with. A file does not say, and gets ImageNet's."""
    if weights == NONE or is_file(weights):
        return IMAGENET
    trained = published(model, weights, cache_dir)
    return {"mean": trained.mean, "std": trained.std}


def native_size(model: str, weights: str, cache_dir: Path) -> tuple[int, int]:
    height, width = published(model, None if weights == NONE or is_file(weights) else weights, cache_dir).image_size
    return height, width


def is_file(weights: str) -> bool:
    """Rather than a tag."""
    if weights in (NONE, "auto"):
        return False
    return weights.lower().endswith(_FILE_SUFFIXES) or bool(re.search(r"[/\\]", weights)) or os.path.isfile(weights)  # noqa: PTH113 (no name makes it raise)


def _first_available(model: str, tags: Sequence[str], cache_dir: Path) -> str:
    # The choice is kept, so that a hub outage can't switch weights half-way through a table.
    memo = cache_dir / "weights" / f"{model}-{hash_value(list(tags))[:8]}.txt"
    with locked(memo.with_suffix(".lock"), f"the weights of {model}"):
        if not memo.is_file() or memo.read_text().strip() not in tags:  # a crash may leave it empty
            for tag in tags:
                try:
                    download(model, tag, cache_dir)
                except UserError:
                    if tag == tags[-1]:
                        raise
                else:
                    write_atomically(memo, tag)
                    break
        chosen = memo.read_text().strip()
    if chosen != tags[0]:
        log.warning(
            f"{model} starts from the {chosen} weights with their own optimiser settings, because the papers' "
            f"{tags[0]} could not be downloaded. Scores will not be comparable with published ones. "
            f"To insist, pass backbone.weights={tags[0]} or backbone.weights=FILE."
        )
    return chosen


def _candidates(model: str, cache_dir: Path) -> list[str]:
    known = tags_of(model, cache_dir)
    if not known:
        raise UserError(f"timm has no pretrained {model}. Set backbone.weights to none or to a file.")
    return [tag for tag in _RESNET_TAGS if tag in known] or known[:1]
