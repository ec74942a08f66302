"""Names that differ only in spelling convention are the same name."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from dgbench.common.errors import UserError, suggest

_WHOLE = re.compile(r"([-+]?\d+)\.0+")
_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE]\+0\d")


@lru_cache(maxsize=65536)
def name_key(name: str) -> str:
    """Equal for `Real World`, `real_world` and `RealWorld`, but not for `1-2` and `12`, or `-1` and `1`."""
    text = unicodedata.normalize("NFKC", spelling(name)).casefold().strip()
    words = re.split(r"(?<=[^\s_])[\s_-]+(?=\S)", text)
    key = words[0]
    for word in words[1:]:
        key += f"_{word}" if key[-1].isdigit() and word[0].isdigit() else word
    return key


def class_numbers(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each class's place in `known`, or -1. Where either list has both `AA` and `Aa`, their spelling counts."""
    exact = siblings(names) | siblings(known)
    places = {class_key(name, exact): place for place, name in enumerate(known)}
    return [places.get(class_key(name, exact), -1) for name in names]


def siblings(classes: Iterable[str]) -> set[str]:
    """The keys that several of these classes share."""
    counts = Counter(map(name_key, set(map(spelling, classes))))
    return {key for key, count in counts.items() if count > 1}


def class_key(name: str, exact: Collection[str]) -> tuple[str, str]:
    """What tells classes apart and sorts them. `exact` holds the keys of `siblings`."""
    return name_key(name), spelling(name) if name_key(name) in exact else ""


def spelling(name: str) -> str:
    """Without what nobody means: padding, invisible characters, and how programs write a whole number."""
    if not name.isprintable():
        name = "".join(each for each in name if each != "\0" and unicodedata.category(each) != "Cf")
    name = unicodedata.normalize("NFKC" if name.isdecimal() else "NFC", name).strip()
    if _EXPONENT.fullmatch(name):  # as numpy's savetxt writes it
        name = str(float(name))
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def not_among(names: Sequence[str], known: Sequence[str]) -> list[str]:
    return [name for name, place in zip(names, class_numbers(names, known), strict=True) if place < 0]


def readable(file_name: str) -> str:
    """A file's name as text that can be stored. Bytes that are not UTF-8 are escaped."""
    return os.fsencode(file_name).decode(errors="backslashreplace")


def match_names(wanted: Iterable[str], valid: Iterable[str], key: str) -> list[str]:
    """The `valid` spelling of each wanted name, in `valid`'s order. `key` is the setting that names them."""
    by_key = {name_key(name): name for name in valid}
    wanted_keys = set()
    for name in wanted:
        if name_key(name) not in by_key:
            raise UserError(f"{key} names {name}, which is not a domain here. {suggest(name, by_key.values())}")
        wanted_keys.add(name_key(name))
    return [name for each, name in by_key.items() if each in wanted_keys]
