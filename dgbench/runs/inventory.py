"""The state of every run under a folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dgbench.runs.folder import RunFolder
from dgbench.runs.record import RECORD_NAME, TO_RESUME, DamagedFile, LiveRun, Record

#: A run with several records takes the first of these that any of them has.
STATES = ("running", "killed", "failed", "stopped", "damaged", "diverged", "done")
#: A record has no status for a stop, so its error tells: Ctrl-C, SIGTERM or a callback, also in a sweep's worker.
_STOPPED = re.compile(r"stopped by |its process (ended with exit status 130|died of signal (2|15) )")


@dataclass(frozen=True)
class RunState:
    folder: RunFolder
    status: str
    cause: str
    #: The readable ones.
    records: list[Record]
    size: int
    #: Of a running one.
    progress: LiveRun | None


def run_states(runs_dir: Path) -> Iterator[RunState]:
    for path in sorted({file.parents[2] for file in runs_dir.rglob(f"scores/*/{RECORD_NAME}")}):
        yield _state(RunFolder(path))


def _state(folder: RunFolder) -> RunState:
    # Asked before and after, so that a run that begins or ends meanwhile is not taken for killed.
    in_use = folder.in_use()
    records: list[Record] = []
    causes: dict[str, str] = {}
    for path in sorted(folder.path.glob(f"scores/*/{RECORD_NAME}")):
        try:
            record = Record.load(path)
        except DamagedFile as reason:
            causes.setdefault("damaged", f"a record is {reason}")
        else:
            records.append(record)
            causes.setdefault("stopped" if _was_stopped(record, folder) else record.status, record.error or "")
    if "running" in causes and not (in_use or folder.in_use()):
        del causes["running"]
        if folder.stop_mark.is_file():
            causes["stopped"] = f"stopped by Slurm; {TO_RESUME}"
        else:
            causes["killed"] = f"no process is working on it; {TO_RESUME}"
    status = next((state for state in STATES if state in causes), "running")
    progress = _progress(folder) if status == "running" else None
    return RunState(folder, status, causes.get(status, ""), records, _size(folder.path), progress)


def _was_stopped(record: Record, folder: RunFolder) -> bool:
    if record.status != "failed" or record.error is None:
        return False
    if record.error.startswith("Slurm ended its job early"):
        # scancel gives notice. A job that was training and got none has lost its node, or its memory.
        return folder.stop_mark.is_file() or not folder.progress.is_file()
    return _STOPPED.match(record.error) is not None


def _progress(folder: RunFolder) -> LiveRun | None:
    try:
        return LiveRun.load(folder.progress)
    except DamagedFile:
        return None


def _size(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running job's temporary file
            total += file.stat().st_size if file.is_file() else 0
    return total
