"""Finds the finished runs in the files that DomainBed's code leaves.

Every start appends its checkpoints to its folder's `results.jsonl`, and a run that ends writes `done` there. So one
file may hold many starts, and `done` only says that one of them ended.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from dgbench.common.errors import UserError, listing

#: The length of a run without --steps, on each of DomainBed's datasets.
DEFAULT_STEPS = 5001


class Arguments(BaseModel):
    """A fork may add its own."""

    model_config = ConfigDict(extra="allow")

    dataset: str
    algorithm: str
    test_envs: list[int]
    trial_seed: int
    hparams_seed: int
    seed: int | None = None
    data_dir: str | None = None
    task: str = "domain_generalization"
    holdout_fraction: float = 0.2
    uda_holdout_fraction: float = 0.0
    steps: int | None = None
    checkpoint_freq: int | None = None
    #: The overrides, as JSON.
    hparams: str | dict[str, Any] | None = None


class Checkpoint(BaseModel):
    """One line. Its further fields are the accuracies and the losses."""

    model_config = ConfigDict(extra="allow")

    args: Arguments
    hparams: dict[str, Any]
    step: int
    epoch: float = 0.0


@dataclass
class Start:
    """What one command wrote, whether or not it came to its end."""

    file: Path
    checkpoints: list[Checkpoint]

    @property
    def args(self) -> Arguments:
        return self.checkpoints[0].args

    @property
    def steps(self) -> int:
        """Those taken by its last checkpoint."""
        return self.checkpoints[-1].step + 1

    @property
    def intervals(self) -> list[int]:
        return [later.step - earlier.step for earlier, later in pairwise(self.checkpoints)]

    @property
    def reached_its_end(self) -> bool:
        left = (self.args.steps or DEFAULT_STEPS) - self.steps
        # The versions before --task do not score the steps after their last regular checkpoint.
        if "task" not in self.args.model_fields_set:
            return 0 <= left < (self.args.checkpoint_freq or max(self.intervals, default=1))
        return left == 0


def finished_runs(folder: Path) -> tuple[list[Start], list[str]]:
    """In the order of their files and lines, and notes on what is left out."""
    left_out: dict[str, list[str]] = defaultdict(list)
    finished = []
    for file in _result_files(folder):
        name = os.path.relpath(file.parent, folder)
        if not file.exists():
            left_out["are links to something that is not there"].append(os.path.relpath(file, folder))
            continue
        starts, is_damaged = _starts(file)
        if not starts:
            left_out["hold no checkpoint in DomainBed's format"].append(name)
        elif not any(each.with_name("done").is_file() for each in (file, file.resolve())):
            left_out["lack the file `done`"].append(name)
        else:
            ended = [start for start in starts if start.reached_its_end] or _furthest(starts)
            whole = [start for start in ended if not (is_damaged and _has_a_gap(start))]
            left_out["stopped before their last step"] += [name] * (len(starts) - len(ended))
            left_out["have lost a checkpoint to a damaged line"] += [name] * (len(ended) - len(whole))
            finished += whole

    # Beside full runs of its algorithm, a short one is no fork's own length: its `done` is left from an earlier start.
    full = {(run.args.dataset, run.args.algorithm) for run in finished if run.reached_its_end and not run.args.steps}
    runs = []
    for run in finished:
        if (run.args.dataset, run.args.algorithm) in full and not run.reached_its_end and run.steps < DEFAULT_STEPS:
            left_out["stopped before their last step"].append(os.path.relpath(run.file.parent, folder))
        else:
            runs.append(run)

    notes = [f"Left out, as they {why}: {some(names)}." for why, names in left_out.items() if names]
    if not runs and not notes:
        raise UserError(f"domainbed={folder} holds no results.jsonl. Name the --output_dir of a DomainBed sweep.")
    if not runs:
        raise UserError(f"domainbed={folder} holds no finished run. {' '.join(notes)} Finish them.")
    return runs, notes


def some(folders: list[str]) -> str:
    return f"{len(folders)} ({listing(dict.fromkeys(folders), 2)})"


def _result_files(folder: Path) -> Iterator[Path]:
    """Each once, however many links lead to it. Links that lead nowhere come too, since each may stand for a run."""
    seen = set(folder.resolve().parents)  # a link upwards would bring in other sweeps
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        if "results.jsonl" in files:
            folders[:] = [name for name in folders if not Path(parent, name).is_symlink()]  # such as its data
            yield Path(parent, "results.jsonl")
        elif "wandb" not in Path(parent).relative_to(folder).parts:  # it keeps links of its own
            yield from (Path(parent, name) for name in sorted(files) if not Path(parent, name).exists())


def _starts(file: Path) -> tuple[list[Start], bool]:
    """And whether a line is damaged, as a killed run's last one may be."""
    starts: list[Start] = []
    latest: dict[str, Start] = {}  # by arguments, since commands that run at once mingle their lines
    is_damaged = False
    for text in filter(bytes.strip, file.read_bytes().splitlines()):
        try:
            line = Checkpoint.model_validate(json.loads(text))
        except ValueError:
            is_damaged = True
            continue
        command = line.args.model_dump_json()
        if command not in latest or line.step <= latest[command].checkpoints[0].step:
            latest[command] = Start(file, [])
            starts.append(latest[command])
        # A fork that resumes goes back to its last saved step.
        earlier = [each for each in latest[command].checkpoints if each.step < line.step]
        latest[command].checkpoints = [*earlier, line]
    return starts, is_damaged


def _furthest(starts: list[Start]) -> list[Start]:
    """What `done` stands for in a fork that has edited the default number of steps."""
    by_default = [start for start in starts if not start.args.steps]
    most = max((start.steps for start in by_default), default=0)
    return [start for start in by_default if start.steps == most]


def _has_a_gap(start: Start) -> bool:
    regular = start.args.checkpoint_freq or min(start.intervals[:-1], default=start.steps)
    return any(interval > regular for interval in start.intervals)
