"""Which names are one name: those that differ only in spelling convention, and some that look alike."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Literal

from dgbench.common.errors import UserError, listing, suggest

#: `dataset.lookalikes`.
Lookalikes = Literal["join", "apart"]

_GENOTYPE = re.compile(r"(?:([a-z])\1)+")
_SHORT_WORDS = ("no", "ok", "up", "on")
_WHOLE = re.compile(r"([-+]?\d+)\.0+")
_MOST_DIGITS = 16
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


def as_typed(name: str) -> str:
    """macOS stores an accent apart from its letter, and a prediction so spelt would equal no label that was typed."""
    return unicodedata.normalize("NFC", name)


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


def one_spelling_each(
    domain: str, splits: Sequence[Collection[str]], in_folders: Collection[str], choice: Lookalikes | None
) -> dict[str, str]:
    """The class that each name in one domain stands for. `splits` holds each split's names.

    `Benign` beside `benign` in a table is a slip of the hand, while the folders `A` and `a` are two classes.
    """
    side_by_side = {key for names in splits for key in siblings(names)}
    classes: dict[str, str] = {}
    for key, same in _sets({name for names in splits for name in names}, name_key).items():
        apart = key in side_by_side and (choice or _by_looks(domain, same, in_folders)) == "apart"
        classes |= {name: name if apart else same[0] for name in same}
    return classes


def _by_looks(domain: str, same: Sequence[str], in_folders: Collection[str]) -> Lookalikes:
    key, are_folders = name_key(same[0]), all(name in in_folders for name in same)
    letters = "".join(filter(str.isalpha, key))
    is_code = len(letters) <= 2 and key not in _SHORT_WORDS
    if _GENOTYPE.fullmatch(key) or (is_code and are_folders):
        return "apart"
    if not is_code and not are_folders:
        return "join"
    raise _ambiguous(same, f"class of {domain}")


def numbers_alike(kind: str, names: Iterable[str], choice: Lookalikes | None) -> dict[str, str]:
    """What each name stands for, where `01` may meet `1`. `kind` is what they name, such as "class"."""
    names = set(names)
    result = {name: name for name in names}
    for number, same in _sets((name for name in names if name_key(name).isdecimal()), _unpadded).items():
        if len(set(map(name_key, same))) > 1:
            if choice is None:
                raise _ambiguous(same, kind)
            result |= dict.fromkeys(same, number) if choice == "join" else {}
    return result


def as_known(kind: str, name: str, is_known: Callable[[str], bool], choice: Lookalikes | None) -> str:
    """What a name in new data stands for, where a finished run may know its `7` as `007`, or the reverse."""
    if is_known(name) or not name_key(name).isdecimal() or choice == "apart":
        return name
    known = next(filter(is_known, paddings(name)), None)
    if known and choice is None:
        raise _ambiguous([name, known], f"{kind} (the run knows the second)")
    return known or name


def paddings(name: str) -> list[str]:
    """A number with and without the zeros in front that a spreadsheet drops."""
    number = _unpadded(name)
    return [number.zfill(width) for width in range(len(number), max(len(number), _MOST_DIGITS) + 1)]


def check_siblings(classes: Sequence[Sequence[str]]) -> None:
    """`classes` holds each domain's. With the only one that has both held out, `AA` and `Aa` would be joined."""
    keys = [siblings(own) for own in classes]
    for key in sorted(set().union(*keys)):
        others = [own for own, exact in zip(classes, keys, strict=True) if key not in exact]
        spellings = sorted({spelling(name) for own in others for name in own if name_key(name) == key})
        if len(others) == len(classes) - 1 and len(spellings) > 1:
            raise UserError(
                f"The classes {listing(spellings, 5, ' and ')} stand side by side in one domain only, so the others "
                "cannot tell them apart. Make them differ by more than letter case, or set dataset.lookalikes=join."
            )


def _ambiguous(same: Sequence[str], kind: str) -> UserError:
    return UserError(
        f"{listing(map(repr, same), 5, ' and ')} may be one {kind}, or several. "
        "Spell them alike, or set dataset.lookalikes=join or dataset.lookalikes=apart."
    )


def _unpadded(name: str) -> str:
    return name_key(name).lstrip("0") or "0"


def _sets(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    sets = defaultdict(list)
    for name in sorted(names):
        sets[key(name)].append(name)
    return sets
