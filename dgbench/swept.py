"""What tells the runs of a sweep apart, for their progress lines."""

from collections import defaultdict
from collections.abc import Sequence

#: A run's name has these already.
_ALWAYS_NAMED = ("method", "dataset", "target", "seed")


def swept_arguments(combinations: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """For each combination, its `KEY=VALUE` words whose key has another value in another."""
    given = [dict(word.lstrip("+").partition("=")[::2] for word in words) for words in combinations]
    values = defaultdict(set)
    for each in given:
        for key, value in each.items():
            values[key].add(value)
    swept = [key for key in values if len(values[key]) > 1 and key not in _ALWAYS_NAMED]
    return [tuple(f"{key}={each[key]}" for key in swept if key in each) for each in given]
