"""What `logger=wandb` logs. The client has a process of its own, so it can neither block training nor raise in it."""

import json
import logging
import os
import subprocess
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.settings import Settings
from dgbench.runs.record import FINISHED, DamagedFile, Epoch, Record, Stored
from dgbench.training.tracking.base import Outline, Tracker, final_scores, prefix_of

log = logging.getLogger(__name__)

#: The exit status of a client that gave up waiting for the server.
TIMED_OUT = 124
_RENDERED = (".csv", ".png", ".html")
_SECONDS_TO_WRITE_OFFLINE = 120.0
#: These would tie the client to a wandb run or sweep of the user's own.
_NOT_INHERITED = ("WANDB_SERVICE", "WANDB_RUN_ID", "WANDB_SWEEP_", "WANDB_LAUNCH")


def require_wandb() -> None:
    if find_spec("wandb") is None:
        raise UserError("logger=wandb needs wandb. Install it with: pip install wandb")


class WandbSession:
    """One wandb run.

    In the training's process, against a server that answers 503, wandb 0.32 blocks for its whole timeout. The id then
    stays "in use", so that the run cannot even be written offline.
    """

    def __init__(self, settings: Settings, wandb_id: str, name: str, job_type: str, config: dict[str, Any]) -> None:
        self._logger, self._root = settings.logger, settings.runs_dir.absolute()
        self._init = {
            "id": wandb_id,
            "name": name,
            "job_type": job_type,
            "config": config,
            "project": self._logger.project,
            "entity": self._logger.entity,
            "group": self._logger.group or settings.dataset.name,
            "dir": str(self._root),
        }
        self._sent: list[dict[str, Any]] = []
        self._start(self._logger.mode)

    def send(self, **message: Any) -> None:
        self._sent.append(message)
        self._write(message)

    def finish(self, exit_code: int) -> bool:
        """Whether it went where it was meant to. If an upload fails, everything is written again offline."""
        self.send(exit_code=exit_code)
        reason = self._failure()
        if reason is None:
            return True
        if self._logger.mode == "online":
            self._start("offline")
            if self._failure() is None:
                log.warning(
                    "Could not upload to wandb (%s). Repeat the command later, or upload with: wandb sync %s",
                    reason,
                    self._root / "wandb" / "offline-run-*",
                )
                return False
        log.warning("Could not log to wandb (%s). The results in %s are whole.", reason, self._root)
        return False

    def abandon(self) -> None:
        """Without waiting. The client ends the wandb run as failed."""
        if self._client is not None and self._client.stdin is not None:
            with suppress(OSError):
                self._client.stdin.close()

    def _start(self, mode: str) -> None:
        self._timeout = self._logger.timeout if mode == "online" else _SECONDS_TO_WRITE_OFFLINE
        self._client: subprocess.Popen[str] | None = None
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        with suppress(OSError):
            self._client = subprocess.Popen(
                [sys.executable, "-P", "-m", "dgbench.training.tracking.wandb_client", str(self._timeout)],
                env=inherited | {"PYTHONPATH": os.pathsep.join(sys.path), "WANDB_MODE": mode},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,  # out of Ctrl-C's reach, and with no terminal on which to ask for a login
            )
        for message in ({"init": self._init | {"mode": mode}}, *self._sent):
            self._write(message)

    def _write(self, message: dict[str, Any]) -> None:
        if self._client is not None and self._client.stdin is not None:
            with suppress(OSError):  # the client has ended, and `finish` says why
                print(json.dumps(message), file=self._client.stdin, flush=True)

    def _failure(self) -> str | None:
        if self._client is None:
            return "its client did not start"
        self.abandon()
        try:
            status = self._client.wait(self._timeout)
        except subprocess.TimeoutExpired:
            self._client.kill()
            self._client.wait()
            status = TIMED_OUT
        assert self._client.stdout is not None
        with self._client.stdout as output:
            if status == TIMED_OUT:
                return f"no answer within {self._timeout:g} s"
            if status == 0:
                return None
            return output.readline().strip().rstrip(".") or f"exit status {status}"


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
            self._tracked.logged += [self._entry(record) for record in self._records if record.status in FINISHED]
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
