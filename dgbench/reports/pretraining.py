"""What a backbone has seen before a run, as timm's tag of its weights says."""

import re

#: A part of a tag → the dataset.
_CURATED = {"in1k": "ImageNet-1k", "in12k": "ImageNet-12k", "in21k": "ImageNet-21k", "in22k": "ImageNet-21k"}
_WEB_SCALE = {
    **{"lvd142m": "LVD-142M", "lvd1689m": "LVD-1689M", "openai": "OpenAI's WIT", "webli": "WebLI", "jft": "JFT-300M"},
    **{"laion2b": "LAION-2B", "laion400m": "LAION-400M", "laiona": "LAION-Aesthetics", "datacompxl": "DataComp-XL"},
    **{"dfn2b": "DFN-2B", "dfn5b": "DFN-5B", "ig1b": "Instagram-1B", "yfcc100m": "YFCC-100M", "swag": "Instagram-3.6B"},
    **{"metaclip": "MetaCLIP's data", "m30m": "Merged-30M", "m38m": "Merged-38M", "merged2b": "Merged-2B"},
}
#: Tags that name the way of training, and no data.
_WHOLE_TAGS = {"dino": "in1k", "mae": "in1k"}


def pretraining_data(weights: str) -> str | None:
    """None if the tag does not say, as a file never does."""
    known, (before_fine_tuning, *_) = _CURATED | _WEB_SCALE, weights.split("_ft_")
    if known.keys().isdisjoint(_parts(before_fine_tuning)) or "ssld" in _parts(weights):  # that adds unlabelled images
        return None
    return " and ".join(dict.fromkeys(known[part] for part in _parts(weights) if part in known)) or None


def pretraining_note(backbone: str, weights: str) -> str | None:
    if weights == "none":
        return None
    if (data := pretraining_data(weights)) is None:
        return f"dgbench does not know what {backbone} was pretrained on. That may include the test images."
    is_from_the_web = any(part in _WEB_SCALE for part in _parts(weights))
    return f"{backbone} was pretrained on {data}." + (" Web-scale data may include the test images." * is_from_the_web)


def _parts(weights: str) -> list[str]:
    return _WHOLE_TAGS.get(weights, weights).split("_") if re.fullmatch(r"\w+", weights) else []
