"""Keys and their values, and how they are read from a command's words.

Values are written in Hydra's grammar. They may also say what users mean, where that alone would refuse them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice, product
from math import prod
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Transformer, ValueType
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dgbench.common.errors import UserError
from dgbench.common.text import as_word

#: Dotted key → its value. A key that no file declares starts with +.
Keys = dict[str, Any]

#: DomainBed's whole study, of 14 methods, 20 draws, 3 seeds and 7 datasets, has 5,880.
MAX_COMBINATIONS = 20_000

WORD = re.compile(r"(?P<key>\+*\w[\w.@/-]*)=(?P<text>.*)", re.DOTALL)
#: Each chooses a file by its name, or holds keys.
_SECTIONS = (
    *("task", "method", "dataset", "backbone", "recipe", "budget"),
    *("augment", "adapt", "speed", "logger", "train", "eval"),
)
_PATH_KEYS = ("path", "data_root", "cache_dir", "runs_dir", "output")
#: Hydra would read the run id 0123 or 12e4 as a number.
_TEXT_KEYS = ("run", "images", "own_code", "domainbed", "per_image")
_NAME_KEYS = (
    *("target", "sources", "dataset.domains", "dataset.ignore", "dataset.missing"),
    *("dataset.splits.train", "dataset.splits.val", "dataset.splits.test"),
)
#: Hydra would read the domain 2019_01 as the number 201901, and 1.10 as 1.1.
_NOT_READ_AS_TEXT = re.compile(r"(?<![^\[,\s])(?<!\w\s)([-+]?\d[\d_.e]*|true|false)(?=\s*(?:[,\]]|$))", re.IGNORECASE)
#: Hydra takes no accent or quote in a key, and reads 1_0 as 10. Other weights stay text, which the settings read.
_PLAIN_WEIGHTS = re.compile(
    r"(,?\{(,?\s*(?!(true|false|null|inf|nan)\b)[a-z]\w*:\s*[\w.+-]+)*\})+", re.ASCII | re.IGNORECASE
)
_BRACES = re.compile(r"\{.*?\}(?=,|$)|(?<=,)[a-z]+")


class Several(list[Any]):
    """Values that a sweep takes in turn. A plain list is one value."""


def each_of(value: Any) -> list[Any]:
    return value if isinstance(value, Several) else [value]


def put(keys: Keys, key: str, value: Any) -> None:
    """The last one counts, and in its place. `method={p:1}` stands for `method.p=1`, and so keeps `method=csu`."""
    if key in _SECTIONS and isinstance(value, Mapping):
        for name, each in value.items():
            put(keys, f"{key}.{name}", each)
    else:
        keys.pop(key, None)
        keys[key] = value


def has_several(keys: Keys) -> bool:
    return any(isinstance(value, Several | Glob) for value in keys.values())


def value_of(key: str, text: str, splits: bool = False) -> Any:
    """With `splits`, as under -m, a comma also divides paths, and names that Hydra cannot read."""
    takes_text = key.endswith(_PATH_KEYS) or key in _TEXT_KEYS
    is_bare = text != "null" and not text.startswith(("'", '"', "${"))
    if takes_text and is_bare:
        return _split(text) if splits and "," in text else text
    if key.lstrip("+") == "train.class_weights" and text.startswith("{") and not _PLAIN_WEIGHTS.fullmatch(text):
        return Several(_BRACES.findall(text)) if splits else text
    marked = _NOT_READ_AS_TEXT.sub(r"'\1'", text) if key in _NAME_KEYS and not set(text) & set("'\"()") else text
    try:
        override = _parsed(marked)
    except HydraException:
        if text.startswith("[") and text.endswith("]"):
            return list(_split(text[1:-1]))
        return _split(text) if splits and "," in text else text.strip()
    if override.value_type == ValueType.GLOB_CHOICE_SWEEP:
        return override.value()  # only the composer knows the names that it stands for
    if not override.is_sweep_override():
        return _interpolated(key, override.value())
    if not override.is_discrete_sweep():
        raise UserError(f"{key}={text} names an endless range of values. List them instead: {key}=A,B")
    values = list(islice(override.sweep_iterator(Transformer.identity), MAX_COMBINATIONS + 1))
    require_few_combinations(len(values))
    if not values:
        raise UserError(f"{key}={text} names no value. Check its bounds.")
    return Several(_interpolated(key, Override._convert_value(each)) for each in values)


def combinations(keys: Keys) -> Iterator[Keys]:
    """With one value for each key."""
    require_few_combinations(prod(len(each_of(value)) for value in keys.values()))
    return (dict(zip(keys, values, strict=True)) for values in product(*map(each_of, keys.values())))


def require_few_combinations(count: int) -> None:
    """Before they are made, since a slip in a range can ask for more than memory holds."""
    if count > MAX_COMBINATIONS:
        raise UserError(
            f"These values make more than {MAX_COMBINATIONS:,} combinations, which is the most for one command. "
            "Check its ranges and counts, or split it into several commands."
        )


def require_single_values(keys: Keys, cure: str = "Give one") -> None:
    for key, value in keys.items():
        if isinstance(value, Glob):
            raise UserError(f"The glob() of {key} names several values. {cure}.")
        if isinstance(value, Several):
            text = ",".join(map(as_word, value))
            raise UserError(f"{key}={text} has several values. {cure}, or write a list: '{key}=[{text}]'")


def swept_keys(sweep: Sequence[Keys]) -> list[str]:
    """Those that have other values in other combinations, but for the four that a run's name has anyway."""
    keys = dict.fromkeys(key for each in sweep for key in each if key not in ("method", "dataset", "target", "seed"))
    return [key for key in keys if len({as_word(each[key]) for each in sweep if key in each}) > 1]


def under(keys: Mapping[str, Any], *sections: str) -> Keys:
    """Those keys, and the keys below them."""
    starts = tuple(f"{section}." for section in sections)
    return {key: value for key, value in keys.items() if f"{key.lstrip('+')}.".replace("/", ".").startswith(starts)}


def offer_interpolations() -> None:
    """Hydra's, such as ${now:%Y}. A program that has them keeps its own."""
    if not OmegaConf.has_resolver("now"):
        setup_globals()


def _split(text: str) -> Several:
    return Several(each.strip() for each in text.split(","))


@cache
def _parsed(text: str) -> Override:
    return OverridesParser.create().parse_override(f"key={text}")


def _interpolated(key: str, value: Any) -> Any:
    """Such as ${oc.env:HOME}."""
    if "${" not in str(value):
        return value
    offer_interpolations()
    try:
        return OmegaConf.to_container(OmegaConf.create([value]), resolve=True)[0]  # type: ignore[index]
    except OmegaConfBaseException:
        cure = "Give the value itself, or name a variable that is set, as ${oc.env:NAME}"
        raise UserError(f"Cannot fill in {key}={value}. {cure}.") from None
