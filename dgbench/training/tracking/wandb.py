"""What `logger=wandb` logs."""

import logging
import uuid
from collections.abc import Sequence
from pathlib import Path

from dgbench.common.settings import Settings
from dgbench.runs.record import DamagedFile, Epoch, Record, Stored
from dgbench.training.tracking.base import Outline, Tracker
from dgbench.training.tracking.summary import final_scores, prefix_of
from dgbench.training.tracking.wandb_session import WandbSession

log = logging.getLogger(__name__)

_RENDERED = (".csv", ".png", ".html")


class _Tracked(Stored):
    """`wandb.json`. The id is random, because wandb neither rewinds a run nor reuses the id of a deleted one."""

    id: str
    #: Each record that has been logged, and where to.
    logged: list[str] = []


class WandbTracker(Tracker):
    """The wandb run of one training. It begins with the first thing to log, which needs the run's lock."""

    def __init__(self, settings: Settings, file: Path, title: str, blank: Record) -> None:
        self._settings, self._file = settings, file
        self._name = f"{title} ({blank.run_id[:6]})"
        method = {key: value for key, value in blank.config["method"].items() if key not in settings.method.test_time}
        self._config = blank.config | {"method": method, "run_id": blank.run_id}
        self._config.pop("adapt", None)  # it belongs to one score, and the wandb run to all of them
        self._session: WandbSession | None = None
        self._lines_sent = 0
        self._records: list[Record] = []

    def began(self, outline: Outline) -> None:
        self._catch_up(outline.history)

    def evaluated(self, line: Epoch) -> None:
        self._lines_sent += 1
        self._open().send(line=line, number=self._lines_sent)

    def ended(self, record: Record) -> None:
        self._catch_up(record.history)
        prefix = prefix_of(record, self._settings.method.test_time)
        outcome = {f"{prefix}status": record.status, f"{prefix}error": record.error}
        self._open().send(summary=outcome | final_scores(record, prefix))
        self._records.append(record)

    def close(self, interrupted: bool) -> None:
        if self._session is None:
            return
        if interrupted:
            self._session.abandon()
        elif self._session.finish(0 if all(record.status == "done" for record in self._records) else 1):
            self._tracked.logged += [self._entry(record) for record in self._records if record.status != "failed"]
            self._save()

    def lacks(self, record: Record) -> bool:
        return self._entry(record) not in self._load().logged

    def _catch_up(self, history: Sequence[Epoch]) -> None:
        self._open()
        for line in history[self._lines_sent :]:
            self.evaluated(line)

    def _open(self) -> WandbSession:
        if self._session is None:
            self._tracked = self._load()
            self._save()
            self._session = WandbSession(self._settings, self._tracked.id, self._name, "train", self._config)
        return self._session

    def _entry(self, record: Record) -> str:
        logger = self._settings.logger
        return f"{logger.mode}:{logger.entity or ''}/{logger.project}/{record.score_id}"

    def _load(self) -> _Tracked:
        try:
            return _Tracked.load(self._file)
        except DamagedFile:
            return _Tracked(id=_new_id())

    def _save(self) -> None:
        try:
            self._tracked.save(self._file)
        except OSError as error:
            log.warning("Could not write %s (%s).", self._file, error.strerror)


def log_files(settings: Settings, name: str, files: Sequence[Path]) -> None:
    """Log the .csv tables, .png figures and .html pages among `files` to a wandb run of their own."""
    if settings.logger.uses_wandb:
        session = WandbSession(settings, _new_id(), name, "report", {})
        for file in files:
            if file.suffix in _RENDERED:
                session.send(file=str(file.absolute()))
        session.finish(0)


def _new_id() -> str:
    return uuid.uuid4().hex[:16]
