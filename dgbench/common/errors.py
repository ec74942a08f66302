"""The errors and warnings that users are meant to read."""

import difflib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger(__name__)

_collected: ContextVar[list[str] | None] = ContextVar("cautions", default=None)
_is_waived: ContextVar[bool] = ContextVar("is_waived", default=False)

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
    close = (
        [each for each in choices if each.endswith(f".{name}")]
        or sorted((each for each in choices if name and each.lower().startswith(name.lower())), key=len)
        or difflib.get_close_matches(name, choices, n=1)
    )
    hint = f"Did you mean {close[0]}? " if close else ""
    return f"{hint}Choose from: {listing(choices, limit=40)}."


def listing(items: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many were left out."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - limit:,} more"] if len(names) > limit else []
    return separator.join(names[:limit] + rest)


def caution(message: str) -> None:
    """A warning that whoever reads a run's score must see too. It reaches the console, the record and the tables.

    `message` is whole sentences that say what to do, and names files by relative paths.
    """
    message = message.encode(errors="replace").decode()  # a file's name may hold bytes that no record can
    log.warning("%s", message)
    collected = _collected.get()
    if collected is not None and message not in collected:
        collected.append(message)


@contextmanager
def collecting(into: list[str]) -> Iterator[None]:
    """Adds the cautions that this thread gives meanwhile, each once."""
    token = _collected.set(into)
    try:
        yield
    finally:
        _collected.reset(token)


def silence_cautions() -> None:
    """For a sweep's worker: the command has checked every run, and shown these already."""
    log.setLevel(logging.ERROR)


def object_to_training(message: str) -> None:
    """For a fault that stops a new training. A run that was trained in spite of one must still load."""
    if not _is_waived.get():
        raise UserError(message)


@contextmanager
def objections_waived(is_waived: bool) -> Iterator[None]:
    token = _is_waived.set(is_waived)
    try:
        yield
    finally:
        _is_waived.reset(token)
