"""Says where names are joined, or kept apart, against their looks."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal

from dgbench.cautions import caution
from dgbench.data.names import name_key
from dgbench.errors import listing

_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")


def warn_of_lookalikes(kind: str, names: Iterable[str]) -> None:
    """`kind` is what they name, such as "class"."""
    spellings = sorted({unicodedata.normalize("NFC", name) for name in set(names)})
    if joined := _sets_of_several(spellings, name_key):
        caution(
            f"{listing(joined, 5, '; ')} are read as one {kind}. If they are one, spell them alike. "
            "If not, make them differ by more than letter case, spaces, _ or -."
        )
    distinct = {name_key(name): name for name in spellings}.values()
    if apart := _sets_of_several(distinct, _looks):
        caution(
            f"{listing(apart, 5, '; ')} look alike, but each is a {kind} of its own. If they are one, spell them alike."
        )


def _sets_of_several(names: Iterable[str], key: Callable[[str], object]) -> list[str]:
    sets = defaultdict(list)
    for name in names:
        sets[key(name)].append(repr(name))  # which shows what cannot be seen
    return [" and ".join(same) for same in sets.values() if len(same) > 1]


def _looks(name: str) -> object:
    """Equal for `1`, `01` and `1.0`, and for names that differ by invisible characters."""
    visible = "".join(character for character in name if unicodedata.category(character) not in ("Cf", "Cc"))
    return Decimal(visible) if _NUMBER.fullmatch(visible) else name_key(visible)
