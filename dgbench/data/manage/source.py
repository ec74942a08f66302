"""A dataset, where it is kept, and whether it is there: `dgbench data list`."""

import ctypes
import logging
import shlex
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dgbench.common.errors import UserError, listing
from dgbench.common.files import require_writable
from dgbench.common.plugins import locate
from dgbench.common.settings import About, DatasetSettings
from dgbench.common.text import show, table
from dgbench.data.loaded import LabelReader, LoadedDataset, differences
from dgbench.data.table import MissingDataset

#: Readers notice an absent dataset or domain at once, and then spend their time on listing files.
SECONDS_PER_DATASET = 2.0


@dataclass(frozen=True)
class Source:
    settings: DatasetSettings
    data_root: Path
    cache_dir: Path
    #: The arguments that a suggested command must repeat to mean the same dataset in the same place.
    arguments: tuple[str, ...] = ()
    task: LabelReader | None = None

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def about(self) -> About:
        about = self.settings.about or About()
        return about.model_copy(update={"title": about.title or self.name})

    @property
    def published(self) -> bool:
        """False for generated data and a user's own, which have no place under the data root."""
        return bool(self.about.page or self.about.downloads or self.about.hub)

    @property
    def folder(self) -> Path:
        """Where its archives are unpacked."""
        return (self.settings.path or self.data_root / self.name).expanduser().absolute()

    @property
    def hidden_folder(self) -> Path:
        """Beside `folder`, for locks and unfinished work."""
        return self.folder.parent / ".dgbench" / self.folder.name

    def workplace(self) -> Path:
        """The hidden folder, once it is known to be writable."""
        require_writable(self.hidden_folder, "dataset.path" if self.settings.path else "data_root")
        return self.hidden_folder

    def read(self) -> LoadedDataset:
        return LoadedDataset(self.settings, self.data_root, self.cache_dir, task=self.task)

    def command(self, *words: str) -> str:
        return shlex.join(["dgbench", "data", *words, f"dataset={self.name}", *self.arguments])

    def manual_route(self, url: str | None = None) -> str:
        places = " or ".join(filter(None, [url, self.about.page]))
        return f"Get it in a browser from {places}, then run:\n  {self.command('import', 'ARCHIVE')}"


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


def list_datasets(sources: Sequence[Source]) -> None:
    rows = [("dataset", "state", "how to get it", "title")]
    details = []
    for source in sources:
        if not source.published and source.settings.path is None:
            rows.append((source.name, "-", "-", source.about.title))
            continue
        status = status_of(source, SECONDS_PER_DATASET)
        rows.append((source.name, status.state, "download" if source.about.downloads else "import", source.about.title))
        if status.state != "absent":
            details.append(f"{source.name}: {status.detail}")
    show(f"Data root: {sources[0].data_root.absolute()}\n")
    show(table(rows, numbers=False))
    if details:
        show("\n" + "\n".join(details))
    show("\n`dgbench data download NAME` fetches a dataset or says where to. `dgbench data check NAME` reads it all.")
