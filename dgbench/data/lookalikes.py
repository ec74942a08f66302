"""Whether names that look alike are one name, or several."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

from dgbench.common.errors import UserError, listing
from dgbench.data.names import name_key, siblings, spelling

#: `dataset.lookalikes`.
Lookalikes = Literal["join", "apart"]

_GENOTYPE = re.compile(r"(?:([a-z])\1)+")
_SHORT_WORDS = ("no", "ok", "up", "on")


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
