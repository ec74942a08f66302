"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

#: For advice that counts on a command naming the same run as it did.
IF_OLDER = "A run of an earlier version may need the keys that CHANGELOG.md gives for it."


class UserError(Exception):
    """A mistake in a command or in its data. The message names the cause and the cure."""


class RunFailed(UserError):
    """Some runs ended without a score. From `api.train`, `runs` holds all of the call's, also those that are done."""

    def __init__(self, message: str, runs: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.runs = list(runs)


def suggest(name: str, valid: Iterable[str]) -> str:
    """The sentences that follow "unknown NAME": the closest valid name, and the choices."""
    choices = list(valid)
    close = [each for each in choices if each.endswith(f".{name}")] or difflib.get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return f"{hint}Choose from: {listing(choices, limit=40)}."


def listing(items: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many were left out."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - limit:,} more"] if len(names) > limit else []
    return separator.join(names[:limit] + rest)
