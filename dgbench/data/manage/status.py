"""Whether a dataset is there, as its own reader sees it."""

import ctypes
import logging
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal

from dgbench.common.errors import UserError, listing
from dgbench.common.plugins import locate
from dgbench.data.counts import differences
from dgbench.data.layouts.locate import MissingDataset
from dgbench.data.loaded import LoadedDataset
from dgbench.data.manage.source import Source


@dataclass(frozen=True)
class Status:
    #: "present" is a dataset whose reader had neither finished nor complained when its time ran out.
    state: Literal["found", "present", "incomplete", "absent"]
    detail: str


def status_of(source: Source, seconds: float) -> Status:
    locate(source.settings.import_path)  # so that importing the reader does not count as reading
    try:
        dataset = _read_within(source, seconds)
    except MissingDataset as error:
        return Status("absent", str(error))
    except (UserError, OSError) as error:
        return Status("incomplete", str(error))
    if dataset is None:
        return Status("present", f"not counted within {seconds:g} s")
    compared = differences(list(dataset.domains.values()), source.about)
    if short := [each for each in compared if each.found < each.official]:
        return Status("incomplete", listing(short, limit=2, separator="; "))
    return Status("found", " ".join([f"{summary(dataset)}.", *dataset.notes]))


def summary(dataset: LoadedDataset) -> str:
    images = sum(len(domain.labels) for domain in dataset.domains.values())
    split = "the source's own split" if dataset.official_split else "validation images chosen by dgbench"
    return f"{images:,} images in {len(dataset.domains)} domains, with {split}"


def _read_within(source: Source, seconds: float) -> LoadedDataset | None:
    """Without the reader's warnings. None if the time runs out."""
    result: Future[LoadedDataset] = Future()

    def read() -> None:
        try:
            result.set_result(source.read())
        except BaseException as error:  # also the SystemExit from below
            result.set_exception(error)

    reader = threading.Thread(target=read, daemon=True)
    logging.disable(logging.WARNING)
    try:
        reader.start()
        reader.join(seconds)
    finally:
        logging.disable(logging.NOTSET)
    if result.done():
        return result.result()
    # Left running, it would take the next reader's time. A thread is stopped only by raising an exception in it.
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(reader.ident or 0), ctypes.py_object(SystemExit))
    return None
