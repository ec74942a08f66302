"""How large a sweep may be, and what tells its runs apart in their progress lines."""

from collections import defaultdict
from collections.abc import Sequence

from dgbench.common.errors import UserError

#: DomainBed's whole study, of 14 methods, 20 draws, 3 seeds and 7 datasets, has 5,880.
MAX_COMBINATIONS = 20_000
#: A run's name has these already.
_ALWAYS_NAMED = ("method", "dataset", "target", "seed")


def require_few_combinations(count: int) -> None:
    """Before they are made, since a slip in a range can ask for more than memory holds."""
    if count > MAX_COMBINATIONS:
        raise UserError(
            f"These values make more than {MAX_COMBINATIONS:,} combinations, which is the most for one command. "
            "Check its ranges and counts, or split it into several commands."
        )


def swept_arguments(combinations: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """For each combination, its `KEY=VALUE` words whose key has another value in another."""
    given = [dict(word.lstrip("+").partition("=")[::2] for word in words) for words in combinations]
    values = defaultdict(set)
    for each in given:
        for key, value in each.items():
            values[key].add(value)
    swept = [key for key in values if len(values[key]) > 1 and key not in _ALWAYS_NAMED]
    return [tuple(f"{key}={each[key]}" for key in swept if key in each) for each in given]
