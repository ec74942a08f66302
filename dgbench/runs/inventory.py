"""The state of every run under a folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dgbench.runs.folder import RunFolder
from dgbench.runs.record import RECORD_NAME, TO_RESUME, DamagedFile, Record

#: A run with several records takes the first of these that any of them has.
STATES = ("running", "killed", "failed", "damaged", "diverged", "done")


@dataclass(frozen=True)
class RunState:
    folder: RunFolder
    status: str
    cause: str
    #: The readable ones.
    records: list[Record]
    size: int


def run_states(runs_dir: Path) -> Iterator[RunState]:
    for path in sorted({file.parents[2] for file in runs_dir.rglob(f"scores/*/{RECORD_NAME}")}):
        yield _state(RunFolder(path))


def _state(folder: RunFolder) -> RunState:
    # Asked before and after, so that a run that begins or ends meanwhile is not taken for killed.
    in_use = folder.in_use()
    records, causes = [], dict[str, str]()
    for path in sorted(folder.path.glob(f"scores/*/{RECORD_NAME}")):
        try:
            records.append(record := Record.load(path))
            causes.setdefault(record.status, record.error or "")
        except DamagedFile as reason:
            causes.setdefault("damaged", f"a record is {reason}")
    if "running" in causes and not (in_use or folder.in_use()):
        del causes["running"]
        causes["killed"] = f"no process is working on it; {TO_RESUME}"
    status = next((state for state in STATES if state in causes), "running")
    return RunState(folder, status, causes.get(status, ""), records, _size(folder.path))


def _size(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running job's temporary file
            total += file.stat().st_size if file.is_file() else 0
    return total
