"""`dgbench runs`: one line per run."""

from collections import Counter
from pathlib import Path

from omegaconf import DictConfig
from rich.filesize import decimal
from safetensors import SafetensorError, safe_open

from dgbench.common.console import duration
from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.settings import as_list
from dgbench.common.text import show, table
from dgbench.config.composer import plain
from dgbench.runs.inventory import STATES, RunState, run_states

_HEADER = ("run", "held out", "seed", "status", "epochs", "val", "left", "scores", "size", "cause")


def runs_job(config: DictConfig) -> None:
    options = plain(config)
    runs_dir = Path(str(options["runs_dir"])).expanduser()
    wanted = [str(each) for each in as_list(options["status"] or STATES)]
    unknown = [each for each in wanted if each not in STATES]
    if unknown:
        raise UserError(f"Unknown status {unknown[0]}. {suggest(unknown[0], STATES)}")
    states = list(run_states(runs_dir))
    if not states:
        raise UserError(f"There are no runs in {runs_dir}. Train one with `dgbench train`, or set runs_dir=.")
    rows = [_row(state, runs_dir) for state in states if state.status in wanted]
    if rows:
        show(table([_HEADER, *rows], numbers=False) + "\n")
    counts = Counter(state.status for state in states)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in STATES if counts[status])
    show(f"{runs_dir} holds {decimal(sum(state.size for state in states))} of runs: {tally}.")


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
