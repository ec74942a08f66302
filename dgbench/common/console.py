"""Messages and progress go to standard error, so that standard output holds only results."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)

# Without markup, a user's "[red]" stays text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

PLAIN_LINE_SECONDS = 30.0


class _ConsoleHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.ERROR:
            console.print(f"Error: {message}", style="red")
        elif record.levelno < logging.WARNING:
            console.print(message)
        elif message not in self._warned:  # a sweep would repeat it for every job
            self._warned.add(message)
            console.print(f"Warning: {message}", style="yellow")


def show_messages() -> None:
    """Print dgbench's log. Commands call this; a program that imports dgbench keeps its own logging."""
    logger = logging.getLogger("dgbench")
    if not any(isinstance(handler, _ConsoleHandler) for handler in logger.handlers):
        logger.addHandler(_ConsoleHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False


@contextmanager
def counting(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and an occasional plain line elsewhere. Yields a function that advances it."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, TimeRemainingColumn(), console=console, transient=True)
    task = bar.add_task(description, total=total)
    last_line = monotonic()

    def advance(amount: int) -> None:
        nonlocal last_line
        bar.advance(task, amount)
        if not can_draw() and monotonic() - last_line > PLAIN_LINE_SECONDS:
            last_line = monotonic()
            log.info("%s: %.0f%%", description, bar.tasks[0].percentage)

    with on_terminal(bar):
        yield advance


def can_draw() -> bool:
    """Whether a live bar can be shown. It takes over both standard streams, which only one thread may do."""
    return console.is_terminal and console.file.isatty() and threading.current_thread() is threading.main_thread()


@contextmanager
def on_terminal(bar: Progress) -> Iterator[None]:
    if can_draw():
        with bar:
            yield
    else:
        yield


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def messages_shown() -> Iterator[None]:
    """For a call from a program, unless that has logging of its own."""
    logger = logging.getLogger("dgbench")
    handlers, level, propagate = list(logger.handlers), logger.level, logger.propagate
    if not logger.hasHandlers():
        show_messages()
        logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.handlers[:], logger.propagate = handlers, propagate
        logger.setLevel(level)


@contextmanager
def log_level(name: str, level: int) -> Iterator[None]:
    """Hides that logger's lesser messages for a while."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)
