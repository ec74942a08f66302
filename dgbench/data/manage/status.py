"""Whether a dataset is there, as its own reader sees it."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Literal

from dgbench.data.counts import differences
from dgbench.data.layouts.locate import MissingDataset
from dgbench.data.loaded import LoadedDataset
from dgbench.data.manage.source import Source
from dgbench.errors import UserError, listing
from dgbench.plugins import locate


@dataclass(frozen=True)
class Status:
    #: "present" is a dataset whose reader had neither finished nor complained when its time ran out.
    state: Literal["found", "present", "incomplete", "absent"]
    detail: str


class _OutOfTime(BaseException):
    """Not an Exception, so that it passes through a reader as Ctrl-C would."""


def status_of(source: Source, seconds: float) -> Status:
    locate(source.settings.import_path)  # so that importing the reader does not count as reading
    try:
        with _without_warnings(), _time_limit(seconds):
            dataset = source.read()
    except _OutOfTime:
        return Status("present", f"not counted within {seconds:g} s")
    except MissingDataset as error:
        return Status("absent", str(error))
    except (UserError, OSError) as error:
        return Status("incomplete", str(error))
    if short := [
        each for each in differences(list(dataset.domains.values()), source.about) if each.found < each.official
    ]:
        return Status("incomplete", listing(short, limit=2, separator="; "))
    return Status("found", " ".join([f"{summary(dataset)}.", *dataset.notes]))


def summary(dataset: LoadedDataset) -> str:
    images = sum(len(domain.labels) for domain in dataset.domains.values())
    split = "the source's own split" if dataset.official_split else "validation images chosen by dgbench"
    return f"{images:,} images in {len(dataset.domains)} domains, with {split}"


@contextmanager
def _without_warnings() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    if not hasattr(signal, "setitimer"):  # Windows waits for the whole answer
        yield
        return

    def expire(number: int, frame: FrameType | None) -> None:
        raise _OutOfTime

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
