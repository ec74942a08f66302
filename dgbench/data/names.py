"""Names that differ only in spelling convention are the same name."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from dgbench.data.layouts.text import readings
from dgbench.errors import UserError, suggest


@lru_cache(maxsize=65536)
def name_key(name: str) -> str:
    """Equal for `Real World`, `real_world` and `RealWorld`, but not for `1-2` and `12`, or `-1` and `1`."""
    text = unicodedata.normalize("NFKC", name).casefold().strip()
    words = re.split(r"(?<=[^\s_])[\s_-]+(?=\S)", text)
    key = words[0]
    for word in words[1:]:
        key += f"_{word}" if key[-1].isdigit() and word[0].isdigit() else word
    return key


def not_among(names: Iterable[str], known: Iterable[str]) -> list[str]:
    keys = set(map(name_key, known))
    return [name for name in names if name_key(name) not in keys]


def readable(file_name: str) -> str:
    """A folder's name as text, also where a Windows archive left bytes that are not UTF-8."""
    return readings(os.fsencode(file_name), ("utf_8", "latin_1"))[0]


def match_names(wanted: Iterable[str], valid: Iterable[str], key: str) -> list[str]:
    """The `valid` spelling of each wanted name, in `valid`'s order. `key` is the setting that names them."""
    by_key = {name_key(name): name for name in valid}
    wanted_keys = set()
    for name in wanted:
        if name_key(name) not in by_key:
            raise UserError(f"{key} names {name}, which is not a domain here. {suggest(name, by_key.values())}")
        wanted_keys.add(name_key(name))
    return [name for spelling, name in by_key.items() if spelling in wanted_keys]
