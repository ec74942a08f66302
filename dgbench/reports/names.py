"""What papers call methods, datasets, domains and pretraining data. Records and commands keep the ids."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import yaml

from dgbench.common.places import CONFIG_DIR
from dgbench.reports.costs import COSTS
from dgbench.runs.record import Record

#: The metrics that are spelled alike in a heading and in a sentence.
METRIC_NAMES = {"auroc": "AUROC", "mae": "MAE", "rmse": "RMSE", "dice": "Dice", "iou": "IoU"}
#: The words of a table's own frame.
_HEADINGS = {
    **{word: word.capitalize() for word in ("method", "rule", "average", "worst", "seeds", "published", "dataset")},
    **{"resnet18": "ResNet-18", "resnet50": "ResNet-50", "osnet": "OSNet", "wrn16_4": "WRN-16-4"},
    **{name: cost.heading for name, cost in COSTS.items()},
    **{"accuracy": "Accuracy", **METRIC_NAMES},
    **{"sources": "Source", "train_images": "Training images", "method.alpha": "α", "method.p": "Probability"},
    **{"train.lr": "Learning rate"},
    **{"tiny_cnn": "TinyCNN", "digit_cnn": "DigitCNN"},
    **{"vit_small_patch14_dinov2": "DINOv2-S/14", "vit_base_patch32_clip_quickgelu_224": "CLIP-B/32"},
}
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


def display_names(records: Iterable[Record]) -> dict[str, str]:
    """A plug-in's are in its records. dgbench's own also hold for records that are older than they are."""
    names: dict[str, str] = {}
    for record in sorted(records, key=lambda record: record.provenance.get("finished", 0)):
        names |= shipped_names(record.dataset) | record.provenance.get("display_names", {})
    return names


@cache
def shipped_names(dataset: str | None) -> dict[str, str]:
    about = shipped_configs("dataset").get(dataset or "", {}).get("dataset", {}).get("about", {})
    methods = {name: each["display_name"] for name, each in shipped_configs("method").items() if "display_name" in each}
    return _HEADINGS | methods | about.get("display_names", {})


def axis_label(key: str, names: Mapping[str, str]) -> str:
    """Such as Batch size for `train.batch_size`, unless it has a display name."""
    words = key.rpartition(".")[2].replace("_", " ")
    return names.get(key) or {"target": "Held-out domain"}.get(key) or words[:1].upper() + words[1:]


def renamer(names: Mapping[str, str]) -> Callable[[str], str]:
    """Replaces a name wherever it stands whole: alone, in a combination, or before a comma or a colon."""
    if not names:
        return lambda text: text
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    whole_name = re.compile(rf"(?<![^\s+])(?:{longest_first})(?![^\s+,:])")
    return lambda text: whole_name.sub(lambda found: names[found[0]], text)


@cache
def shipped_configs(group: str) -> dict[str, Any]:
    return {file.stem: yaml.safe_load(file.read_bytes()) for file in (CONFIG_DIR / group).glob("*.yaml")}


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
