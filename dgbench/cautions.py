"""Warnings that whoever reads a run's score must see too. They reach the console, the record and the tables."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_collected: ContextVar[list[str] | None] = ContextVar("cautions", default=None)


def caution(message: str) -> None:
    """`message` is whole sentences that say what to do. Tables print it, so it names files by relative paths."""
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


def as_sentences(warning: str) -> str:
    """The records of dgbench 0.1 left out the full stop."""
    return warning if warning.endswith(".") else f"{warning}."


def leave_the_console_to_the_command() -> None:
    """For a sweep's worker: the command has checked every run, and shown these already."""
    log.setLevel(logging.ERROR)
