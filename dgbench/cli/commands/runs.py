"""`dgbench runs`: one line per run."""

from collections import Counter
from pathlib import Path

from omegaconf import DictConfig
from rich.filesize import decimal

from dgbench.cli.app import plain
from dgbench.errors import UserError, listing, suggest
from dgbench.plain_text import show, table
from dgbench.runs.inventory import STATES, RunState, run_states
from dgbench.settings import as_list

_HEADER = ("run", "held out", "seed", "status", "epochs", "scores", "size", "cause")


def runs_job(config: DictConfig) -> None:
    options = plain(config)
    runs_dir = Path(str(options["runs_dir"])).expanduser()
    wanted = [str(each) for each in as_list(options["status"] or STATES)]
    if unknown := [each for each in wanted if each not in STATES]:
        raise UserError(f"Unknown status {unknown[0]}. {suggest(unknown[0], STATES)}")
    states = list(run_states(runs_dir))
    if not states:
        raise UserError(f"There are no runs in {runs_dir}. Train one with `dgbench train`, or set runs_dir=.")
    if rows := [_row(state, runs_dir) for state in states if state.status in wanted]:
        show(table([_HEADER, *rows], numbers=False) + "\n")
    counts = Counter(state.status for state in states)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in STATES if counts[status])
    show(f"{runs_dir} holds {decimal(sum(state.size for state in states))} of runs: {tally}.")


def _row(state: RunState, runs_dir: Path) -> list[str]:
    held_out = seed = epochs = "?"
    if records := state.records:
        held_out = listing(dict.fromkeys(listing(record.targets, 3, " + ") or "none" for record in records), 2)
        seed = str(records[0].seed)
        epochs = f"{max(len(record.history) for record in records)}/{records[0].config['train']['epochs']}"
    scores = str(sum(record.status == "done" for record in records))
    name, cause = str(state.folder.path.relative_to(runs_dir)), state.cause.partition("\n")[0]
    return [name, held_out, seed, state.status, epochs, scores, decimal(state.size), cause]
