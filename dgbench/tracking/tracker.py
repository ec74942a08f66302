"""What `logger=wandb` logs. With `logger=none`, nothing here does anything."""

import logging
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from dgbench.engine.plan import Run
from dgbench.runs.record import DamagedFile, Epoch, Record, Stored
from dgbench.settings import Settings
from dgbench.tracking.wandb_session import WandbSession

log = logging.getLogger(__name__)

_RENDERED = (".csv", ".png", ".html")


class _Tracked(Stored):
    """`wandb.json`. The id is random, because wandb neither rewinds a run nor reuses the id of a deleted one."""

    id: str
    #: Each record that has been logged, and where to.
    logged: list[str] = []


class Tracker:
    """The wandb run of one training. It begins with the first thing to log, which needs the run's lock."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._session: WandbSession | None = None
        self._epochs_sent = 0
        self._records: list[Record] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._session is None:
            return
        if error is not None:
            self._session.abandon()
        elif self._session.finish(int(any(record.status != "done" for record in self._records))):
            self._tracked.logged += [self._entry(record) for record in self._records if record.status != "failed"]
            self._save()

    def lacks(self, record: Record) -> bool:
        """True also of a record that was finished under `logger=none`."""
        return self._run.settings.logger.active and self._entry(record) not in self._load().logged

    def history(self, history: Sequence[Epoch]) -> None:
        if session := self._begun():
            for line in history[self._epochs_sent :]:
                session.send(epoch=line)
            self._epochs_sent = len(history)

    def ended(self, run: Run, record: Record) -> None:
        if session := self._begun():
            self.history(record.history)
            session.send(summary=_summary(run, record))
            self._records.append(record)

    def _begun(self) -> WandbSession | None:
        run, settings = self._run, self._run.settings
        if self._session is None and settings.logger.active:
            self._tracked = self._load()
            self._save()
            config: dict[str, Any] = {**run.new_record().config, "run_id": run.id}
            config["method"] = {k: v for k, v in config["method"].items() if k not in settings.method.test_time}
            self._session = WandbSession(settings, self._tracked.id, f"{run} ({run.id[:6]})", "train", config)
        return self._session

    def _entry(self, record: Record) -> str:
        logger = self._run.settings.logger
        return f"{logger.mode}:{logger.entity or ''}/{logger.project}/{record.score_id}"

    def _load(self) -> _Tracked:
        try:
            return _Tracked.load(self._run.folder.tracking)
        except DamagedFile:
            return _Tracked(id=_new_id())

    def _save(self) -> None:
        try:
            self._tracked.save(self._run.folder.tracking)
        except OSError as error:
            log.warning("Could not write %s (%s).", self._run.folder.tracking, error.strerror)


def log_files(settings: Settings, name: str, files: Sequence[Path]) -> None:
    """Log the .csv tables, .png figures and .html pages among `files` to a wandb run of their own."""
    if settings.logger.active:
        session = WandbSession(settings, _new_id(), name, "report", {})
        for file in files:
            if file.suffix in _RENDERED:
                session.send(file=str(file.absolute()))
        session.finish(0)


def _summary(run: Run, record: Record) -> dict[str, object]:
    """Keys such as `alpha=0.6/source_val/accuracy`. They name the targets only if the sources don't imply them."""
    method = run.settings.method
    implied = set(record.targets) == set(record.domains) - set(record.sources)
    parts = [] if implied else ["+".join(record.targets)]
    prefix = "".join(f"{part}/" for part in [*parts, *(f"{name}={method.options[name]}" for name in method.test_time)])
    summary: dict[str, object] = {f"{prefix}status": record.status, f"{prefix}error": record.error}
    for rule, score in record.scores.items():
        values = {"epoch": score.epoch, "accuracy": score.accuracy, "val_accuracy": score.val_accuracy, **score.metrics}
        summary |= {f"{prefix}{rule}/{name}": value for name, value in values.items()}
    return summary


def _new_id() -> str:
    return uuid.uuid4().hex[:16]
