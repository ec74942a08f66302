"""One wandb run. The client has a process of its own, where it can neither block training nor raise in it."""

# Measured with wandb 0.32 in the training's process, against a server that answers 503: `wandb.init` blocks for its
# whole timeout (90 s by default), and the id then stays "in use", so that the run cannot even be written offline.

import json
import logging
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from dgbench.common.settings import Settings

log = logging.getLogger(__name__)

#: The exit status of a client that gave up waiting for the server.
TIMED_OUT = 124
_SECONDS_TO_WRITE_OFFLINE = 120.0
#: These would tie the client to a wandb run or sweep of the user's own.
_NOT_INHERITED = ("WANDB_SERVICE", "WANDB_RUN_ID", "WANDB_SWEEP_", "WANDB_LAUNCH")


class WandbSession:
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
