"""What a parallel launcher runs for a job: it starts the worker, and notes the worker's death.

Training has a process of its own because a crash in joblib's worker would end every other job too, and one in
Slurm's would leave nobody to write the record.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from omegaconf import DictConfig

from dgbench.common.console import show_messages
from dgbench.common.files import is_locked, locked
from dgbench.launch import slurm
from dgbench.launch.job import Job
from dgbench.launch.slots import Slots
from dgbench.runs.record import TO_RESUME

log = logging.getLogger(__name__)

_SECONDS_TO_STOP = 20
_SECONDS_BETWEEN_LOOKS = 0.5
_COMMAND_LOCK = "jobs/command.lock"
_COMMAND_MARK = "jobs/command.alive"
#: The status of a process that SIGKILL ended. Windows has no such signal, and no negative status.
_KILLED = -9


def job_file(sweep_dir: Path, number: int) -> Path:
    return sweep_dir / "jobs" / f"{number}.json"


@contextmanager
def marked_alive(sweep_dir: Path) -> Iterator[None]:
    """For a command whose jobs must not outlive it. A mark whose lock is free says that it was killed."""
    with locked(sweep_dir / _COMMAND_LOCK, "this sweep"):
        (sweep_dir / _COMMAND_MARK).touch()
        try:
            yield
        finally:
            (sweep_dir / _COMMAND_MARK).unlink()


def supervise(sweep_dir: Path, slots: Slots, config: DictConfig) -> None:
    show_messages()
    if (sweep_dir / _COMMAND_MARK).is_file():
        _end_with_the_command(sweep_dir)
    path = job_file(sweep_dir, config.job)
    job, crash_file = Job.load(path), path.with_suffix(".crash")
    with slots.take(job.picks_a_gpu) as environment:
        status = _run_worker([path, crash_file], job, environment, label=f"[{config.job}]")
    if status == 0:
        return
    cause, trace = _cause_of_death(status), crash_file.read_text() if crash_file.is_file() else ""
    if job.note_failure(cause, trace or None):
        log.error("%s failed: %s.", job.name, cause)


@cache  # joblib reuses its processes
def _end_with_the_command(sweep_dir: Path) -> None:
    """joblib's processes would go on with their queue after the command is killed. The worker ends with this one."""

    def watch() -> None:
        while is_locked(sweep_dir / _COMMAND_LOCK):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        if (sweep_dir / _COMMAND_MARK).is_file():
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_worker(files: Iterable[Path], job: Job, environment: Mapping[str, str], label: str) -> int:
    with slurm.warning_blocked():
        worker = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "dgbench.launch.worker", *files],
            cwd=job.working_dir,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(job.import_path), **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    assert worker.stdin is not None
    relay = threading.Thread(target=_relay, args=(worker.stdout, label), daemon=True)
    relay.start()
    try:
        return worker.wait()
    finally:
        worker.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            worker.wait(_SECONDS_TO_STOP)
        worker.kill()
        relay.join(_SECONDS_TO_STOP)


def _relay(lines: Iterable[str], label: str) -> None:
    for line in lines:
        sys.stderr.write(f"{label} {line}")
        sys.stderr.flush()


def _cause_of_death(status: int) -> str:
    if status == _KILLED:
        how = "was killed (SIGKILL), most often for lack of memory"
    elif status < 0:
        how = f"died of signal {-status} ({signal.strsignal(-status)})"
    else:
        how = f"ended with exit status {status}"
    return f"its process {how}; {TO_RESUME}"
