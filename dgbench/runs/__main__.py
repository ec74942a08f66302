"""List the runs with their status, size and cause of failure, and a live one's validation score and time left.

  dgbench runs
  dgbench runs 'status=[failed,killed]'

runs_dir   where the runs are (default: DGBENCH_RUNS, else ./runs)
status     running, killed, failed, stopped, damaged, diverged or done
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field
from rich.filesize import decimal
from safetensors import SafetensorError, safe_open

from dgbench.common.console import duration
from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.places import default_runs_dir
from dgbench.common.settings import Names, Section
from dgbench.common.text import show, table
from dgbench.config.command import Command, run_command
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import RECORD_NAME, TO_RESUME, DamagedFile, LiveRun, Record

#: A run with several records takes the first of these that any of them has.
STATES = ("running", "killed", "failed", "stopped", "damaged", "diverged", "done")
_HEADER = ("run", "held out", "seed", "status", "epochs", "val", "left", "scores", "size", "cause")


class Options(Section):
    runs_dir: Path = Field(default_factory=default_runs_dir)
    status: Names = STATES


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


def list_runs(command: Command) -> None:
    options = command.options(Options)
    runs_dir = options.runs_dir.expanduser()
    if unknown := [each for each in options.status if each not in STATES]:
        raise UserError(f"Unknown status {unknown[0]}. {suggest(unknown[0], STATES)}")
    folders = sorted({file.parents[2] for file in runs_dir.rglob(f"scores/*/{RECORD_NAME}")})
    states = [_state(RunFolder(path)) for path in folders]
    if not states:
        raise UserError(f"There are no runs in {runs_dir}. Train one with `dgbench train`, or set runs_dir=.")
    rows = [_row(state, runs_dir) for state in states if state.status in options.status]
    if rows:
        show(table([_HEADER, *rows], numbers=False) + "\n")
    counts = Counter(state.status for state in states)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in STATES if counts[status])
    show(f"{runs_dir} holds {decimal(sum(state.size for state in states))} of runs: {tally}.")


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
            causes.setdefault(record.status, record.error or "")
    if "running" in causes and not (in_use or folder.in_use()):
        del causes["running"]
        causes["killed"] = f"no process is working on it; {TO_RESUME}"
    status, progress = next((state for state in STATES if state in causes), "running"), None
    if status == "running":
        with suppress(DamagedFile):
            progress = LiveRun.load(folder.progress)
    return RunState(folder, status, causes.get(status, ""), records, _size(folder.path), progress)


def _size(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running job's temporary file
            total += file.stat().st_size if file.is_file() else 0
    return total


def _row(state: RunState, runs_dir: Path) -> list[str]:
    records, progress = state.records, state.progress
    held_out = seed = epochs = "?"
    if records:
        held_out = listing(dict.fromkeys(listing(record.targets, 3, " + ") or "none" for record in records), 2)
        seed, epochs = str(records[0].seed), _how_far(state)
    val = left = ""
    if progress and progress.validation is not None:
        val = progress.validation
    if progress and progress.seconds_left is not None:
        left = duration(progress.seconds_left)
    scores = str(sum(record.status == "done" for record in records))
    name, cause = str(state.folder.path.relative_to(runs_dir)), state.cause.partition("\n")[0]
    return [name, held_out, seed, state.status, epochs, val, left, scores, decimal(state.size), cause]


def _how_far(state: RunState) -> str:
    train = state.records[0].config["train"]
    if state.progress:
        step, epoch = state.progress.step, state.progress.epochs_done
    else:
        lines = [line for record in state.records for line in record.history]
        step = max([_checkpointed_step(state.folder.resume), *(int(line.get("step") or 0) for line in lines)])
        epoch = max((int(line["epoch"] or 0) for line in lines), default=0)
    return f"{step}/{train['steps']} steps" if train.get("steps") else f"{epoch}/{train['epochs']}"


def _checkpointed_step(checkpoint: Path) -> int:
    """It may lie far past the last validation. Only the file's header is read, which needs no torch."""
    try:
        with safe_open(checkpoint, framework="numpy") as file:
            return int((file.metadata() or {}).get("step", 0))
    except (OSError, SafetensorError):
        return 0


if __name__ == "__main__":
    run_command(list_runs, __doc__)
