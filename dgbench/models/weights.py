"""Choosing and fetching initial weights. Naming a finished run needs this, so it avoids torch."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from dgbench.errors import UserError
from dgbench.files import locked, write_atomically
from dgbench.hashing import hash_file, hash_value, remembered, stat_signature

log = logging.getLogger(__name__)

NONE = "none"
PAPERS_TAG = "tv_in1k"
_RESNET_TAGS = (PAPERS_TAG, "a1_in1k")
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar")


@dataclass(frozen=True)
class Weights:
    file: Path
    sha256: str


def choose_weights(model: str, wanted: str, tags: Sequence[str] | None, pinned: str | None, cache_dir: Path) -> str:
    """Turn `auto` into a tag or "none". `tags` are the candidates, or None to ask timm for them."""
    if wanted == NONE or _is_file(wanted):
        return wanted
    if wanted != "auto":
        if tags is not None and not tags:
            raise UserError(f"{model} has no pretrained weights. Set backbone.weights to none or to a file.")
        return wanted
    if tags is None:
        # Asking timm imports torch, which a finished run's repeat should not wait for.
        question = hash_value(["tags", model, metadata.version("timm")])
        tags = remembered(cache_dir, question, lambda: " ".join(_timm_tags(model))).split()
    if not tags:
        return NONE
    if pinned is not None and pinned in tags:
        return pinned
    return _first_available(model, tags, cache_dir)


def require_papers_weights(model: str) -> str:
    try:
        _download(model, PAPERS_TAG)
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
    file = Path(weights).expanduser().resolve() if _is_file(weights) else _download(model, weights)
    if not file.is_file():
        raise UserError(f"backbone.weights={weights}: there is no such file.")
    return Weights(file, remembered(cache_dir, stat_signature([file]), lambda: hash_file(file)))


def normalisation(model: str, weights: str) -> dict[str, list[float]]:
    """The input mean and deviation that the weights were trained with; ImageNet's if unknown."""
    if weights in (NONE, *_RESNET_TAGS) or _is_file(weights):
        return _IMAGENET
    trained = json.loads(_download(model, weights, "config.json").read_text()).get("pretrained_cfg", {})
    return {key: trained.get(key, fallback) for key, fallback in _IMAGENET.items()}


def _is_file(weights: str) -> bool:
    return weights.lower().endswith(_FILE_SUFFIXES) or bool(re.search(r"[/\\]", weights))


def _first_available(model: str, tags: Sequence[str], cache_dir: Path) -> str:
    # The choice is kept, so that a hub outage can't switch weights half-way through a table.
    memo = cache_dir / "weights" / f"{model}-{hash_value(list(tags))[:8]}.txt"
    with locked(memo.with_suffix(".lock"), f"the weights of {model}"):
        if not memo.is_file():
            for tag in tags:
                try:
                    _download(model, tag)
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


def _download(model: str, tag: str, name: str = "model.safetensors") -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = f"timm/{model}.{tag}"
    try:
        cached = try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"Could not download the weights {repository} from huggingface.co ({cause.rstrip('.')}). "
            "Check the tag and the connection, or set backbone.weights to another tag, a file or none."
        ) from None


def _timm_tags(model: str) -> list[str]:
    import timm

    from dgbench.models.timm_backbone import require_model

    require_model(model)
    known = [name.partition(".")[2] for name in timm.list_pretrained(f"{model}.*")]
    if not known:
        raise UserError(f"timm has no pretrained {model}. Set backbone.weights to none or to a file.")
    default = timm.models.get_pretrained_cfg(model)
    return [tag for tag in _RESNET_TAGS if tag in known] or [(default and default.tag) or known[0]]
