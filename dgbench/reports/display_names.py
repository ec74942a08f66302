"""What papers call methods, datasets and domains. Records and commands keep the ids."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import yaml

from dgbench.common.places import CONFIG_DIR
from dgbench.runs.record import Record

#: The words of a table's own frame.
_HEADINGS = {
    **{word: word.capitalize() for word in ("method", "average", "worst", "seeds", "published", "dataset")},
    **{"resnet18": "ResNet-18", "resnet50": "ResNet-50", "osnet": "OSNet", "wrn16_4": "WRN-16-4"},
    **{"tiny_cnn": "TinyCNN", "digit_cnn": "DigitCNN"},
    **{"vit_small_patch14_dinov2": "DINOv2-S/14", "vit_base_patch32_clip_quickgelu_224": "CLIP-B/32"},
}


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
