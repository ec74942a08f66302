"""Reads a sweep of DomainBed's own code as records, which exist only for the report.

Every start appends its checkpoints to its folder's `results.jsonl`, and a run that ends writes `done` there. So one
file may hold many starts, and `done` only says that one of them ended.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict

from dgbench.common.errors import UserError, listing
from dgbench.common.hashing import seed_hash
from dgbench.reports.choice import score_at
from dgbench.reports.names import shipped_configs
from dgbench.reports.records import grouped
from dgbench.reports.rows import DOMAINBED_SPLIT
from dgbench.runs.record import Epoch, Record

#: The length of a run without --steps, on each of DomainBed's datasets.
_DEFAULT_STEPS = 5001
_LOSSES = ("loss", "nll", "gen_loss", "total_loss")
#: The last step that the published version scores.
_FULL_STEPS = 4801
#: Hyper-parameters that no draw changes, with their values behind the published table.
_SWITCHES = {
    **dict.fromkeys(["data_augmentation", "freeze_bn"], True),
    **dict.fromkeys(["class_balanced", "nonlinear_classifier", "vit_attn_tune", "lars"], False),
}
#: Names for where a run works, what it saves, and which one of a sweep it is. None of these makes a row.
_BOOKKEEPING = re.compile(
    r"(output|out|log|save|results?|checkpoint)_?(dir|path|folder)|skip_model_save|save_model_every_checkpoint"
    r"|(exp|experiment|run|job)_?(name|id)|.*wandb.*|device(_id)?|gpus?(_ids?)?|(n_|num_)?workers|verbose"
    r"|data_dir|(trial_|hparams_)?seed|test_envs?"
)
_ADAPTED = (
    "Domain adaptation: training was given unlabelled images of the held-out domain. "
    "So these scores are not of domain generalization."
)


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
        left = (self.args.steps or _DEFAULT_STEPS) - self.steps
        # The versions before --task do not score the steps after their last regular checkpoint.
        if "task" not in self.args.model_fields_set:
            return 0 <= left < (self.args.checkpoint_freq or max(self.intervals, default=1))
        return left == 0


def _finished_runs(folder: Path) -> tuple[list[Start], list[str]]:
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
        if (run.args.dataset, run.args.algorithm) in full and not run.reached_its_end and run.steps < _DEFAULT_STEPS:
            left_out["stopped before their last step"].append(os.path.relpath(run.file.parent, folder))
        else:
            runs.append(run)

    notes = [f"Left out, as they {why}: {_some(names)}." for why, names in left_out.items() if names]
    if not runs and not notes:
        raise UserError(f"domainbed={folder} holds no results.jsonl. Name the --output_dir of a DomainBed sweep.")
    if not runs:
        raise UserError(f"domainbed={folder} holds no finished run. {' '.join(notes)} Finish them.")
    return runs, notes


def _some(folders: list[str]) -> str:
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


class _Run:
    """A finished start, and the settings that tell its row from the others."""

    def __init__(self, start: Start) -> None:
        self.start, self.args = start, start.args
        self.seed = self.args.trial_seed
        self.hparams = _settings(_SWITCHES | start.checkpoints[0].hparams)
        with _understanding(start):
            given = self.args.hparams or {}
            overrides = dict(json.loads(given) if isinstance(given, str) else given)
        self.arguments = _settings(
            self.args.model_dump(exclude={"dataset", "algorithm", "steps", "checkpoint_freq", "hparams"})
            | {key: self.hparams.get(key) for key, usual in _SWITCHES.items() if self.hparams.get(key) != usual}
            | overrides
        )
        self.backbone = _backbone(self.args.dataset, self.arguments | self.hparams)

    @property
    def row(self) -> str:
        length = [self.start.steps, self.args.checkpoint_freq]
        return _text([self.args.dataset, self.args.algorithm, self.backbone, length, self.arguments])

    @property
    def draw(self) -> tuple[int, int]:
        """Runs of one draw have the same hyper-parameters. The defaults are those of every trial."""
        return (self.args.hparams_seed, self.args.trial_seed) if self.args.hparams_seed else (0, 0)

    @property
    def place(self) -> str:
        """A sweep has one run in each."""
        return _text([self.row, sorted(self.args.test_envs), self.args.trial_seed, self.args.hparams_seed])

    @property
    def own_seed(self) -> int | None:
        """None for the one that DomainBed's sweep derives."""
        args = self.args
        derived = seed_hash(args.dataset, args.algorithm, args.test_envs, args.hparams_seed, args.trial_seed)
        return None if args.seed == derived else args.seed


def import_sweep(folder: Path) -> list[Record]:
    starts, left_out = _finished_runs(folder)
    runs, repeats = _without_repeats([_Run(start) for start in starts])
    notes = ["Trained by DomainBed's own code, and imported.", *left_out]
    if repeats:
        notes.append(f"Of a run that was repeated or copied, only the last counts: {_some(repeats)}.")
    for own in grouped(runs, lambda run: run.args.dataset).values():
        _tell_apart(own, folder)
    by_method = grouped(runs, lambda run: (run.args.dataset, run.args.algorithm))
    if mixed := {method: None for (_, method), own in by_method.items() if len({run.row for run in own}) > 1}:
        notes.append(
            f"The runs of {listing(mixed)} have different arguments. DomainBed pools them; here they stay apart."
        )
    return [_record(run, notes) for run in runs]


def _without_repeats(runs: list[_Run]) -> tuple[list[_Run], list[str]]:
    """A command that was given again into the same folder replaces its run. So does a copy of a run."""

    def command(run: _Run) -> str:
        return _text([run.place, run.args.seed, run.args.data_dir, run.hparams, str(run.start.file)])

    def outcome(run: _Run) -> str:
        last = run.start.checkpoints[-1].model_dump(exclude={"args", "hparams", "step_time", "mem_gb"})
        return _text([run.place, run.args.seed, run.hparams, last])

    repeats = []
    for sameness in (command, outcome):
        groups = grouped(runs, sameness).values()
        repeats += [run.start.file.parent.name for same in groups for run in same[:-1]]
        runs = [same[-1] for same in groups]
    return runs, repeats


def _tell_apart(runs: list[_Run], folder: Path) -> None:
    """Adds to the runs' arguments what no argument shows, until no two runs have one place.

    Else they would compete as draws do, and the best of them would pass for a typical one.
    """
    for own in grouped(runs, lambda run: run.row).values():
        _show_edited_constants(own)
    _count_own_seeds_as_trials(runs)
    _show_where_it_decides(runs, "data_dir", lambda run: run.args.data_dir)
    _show_where_it_decides(runs, "sweep", lambda run: os.path.relpath(run.start.file.parent.parent, folder))
    for own in grouped(runs, lambda run: (run.row, run.draw)).values():
        _show_odd_hparams(own)
    _show_where_it_decides(runs, "folder", lambda run: run.start.file.parent.name)


def _show_edited_constants(runs: list[_Run]) -> None:
    """A value that differs within a draw was edited in the code. It is a constant if no draw has yet another."""
    draws = grouped(runs, lambda run: run.draw).values()
    for key in _keys(runs):
        in_each = [{_text(run.hparams.get(key)) for run in own} for own in draws]
        in_all = set().union(*in_each)
        if len(in_all) > 1 and in_all in in_each:
            for run in runs:
                run.arguments |= _settings({key: run.hparams.get(key)})


def _show_odd_hparams(same_draw: list[_Run]) -> None:
    """For a key that is drawn. Runs with the commonest value stay with the other draws."""
    for key in _keys(same_draw):
        ((commonest, _),) = Counter(_text(run.hparams.get(key)) for run in same_draw).most_common(1)
        for run in same_draw:
            if _text(run.hparams.get(key)) != commonest:
                run.arguments[key] = run.hparams.get(key, "absent")


def _count_own_seeds_as_trials(runs: list[_Run]) -> None:
    """Where --seed was varied by hand, in place of --trial_seed or beside it."""
    seeds = _contested(runs, lambda run: run.place, lambda run: run.own_seed)
    by_hand = [run for run in runs if run.own_seed in seeds - {None}]
    trials = sorted({(run.args.trial_seed, run.own_seed) for run in by_hand})
    for run in by_hand:
        run.seed = trials.index((run.args.trial_seed, run.own_seed))
        run.arguments["seed"] = "own"


def _show_where_it_decides(runs: list[_Run], key: str, value_of: Callable[[_Run], Any]) -> None:
    values = _contested(runs, lambda run: f"{run.place} {run.seed}", value_of)
    for run in runs:
        if value_of(run) in values - {None}:
            run.arguments[key] = value_of(run)


def _contested(runs: list[_Run], place_of: Callable[[_Run], str], value_of: Callable[[_Run], Any]) -> set[Any]:
    """The values in which the runs of one place differ."""
    in_each = ({value_of(run) for run in own} for own in grouped(runs, place_of).values())
    return {value for values in in_each if len(values) > 1 for value in values}


def _keys(runs: Iterable[_Run]) -> set[str]:
    return {key for run in runs for key in run.hparams}


def _settings(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None and not _BOOKKEEPING.fullmatch(key)}


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)


@contextmanager
def _understanding(start: Start) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"{start.file} lacks an accuracy or has odd arguments ({error!r}). Move it away.") from None


def _record(run: _Run, notes: list[str]) -> Record:
    args, lines = run.args, run.start.checkpoints
    last = lines[-1].model_dump()
    dataset, domains = _dataset(args.dataset, sum(bool(re.fullmatch(r"env\d+_in_acc", key)) for key in last))
    with _understanding(run.start):
        targets = [domains[number] for number in sorted(args.test_envs)]
        history = [_history_line(line, domains, targets) for line in lines]
        out_accuracy = 100 * last[f"env{args.test_envs[0]}_out_acc"]
    best = max(history, key=lambda line: line["val_accuracy"] or 0)  # a tie goes to the earliest
    sources = [name for name in domains if name not in targets]
    recipe = "of DomainBed's code"
    if args.task == "domain_adaptation":  # a recipe of its own has tables of its own
        recipe += " for domain adaptation"
        notes = [*notes, _ADAPTED]
    return Record(
        status="done",
        run_id=run.start.file.parent.name,
        score_id="imported",
        dataset=dataset,
        method=args.algorithm,
        seed=run.seed,
        sources=sources,
        targets=targets,
        domains=list(domains),
        classes=[],
        scores={"source_val": score_at(best, "accuracy"), "last": score_at(history[-1], "accuracy")},
        target_out_accuracy=out_accuracy,
        history=history,
        notes=notes,
        config={
            "method": {"name": args.algorithm},
            "dataset": {"name": dataset, "path": None},
            "backbone": run.backbone,
            "train": {"epochs": None, "steps": run.start.steps, "eval_every": args.checkpoint_freq},
            "arguments": run.arguments,
            "eval": {"metric": "accuracy", "oracle": True},
            "budget": "short" if args.steps and args.steps < _FULL_STEPS else "paper",
            **{"recipe": recipe, "precision": "fp32", "draw": args.hparams_seed},
            **{"seed": run.seed, "target": targets, "holdout": len(targets), "sources": sources},
        },
        provenance={
            "overrides": [],
            "given": [],
            "code": {},
            "data": {},
            "split": DOMAINBED_SPLIT,
            "initial_weights_hash": None,
            "imported": True,
        },
    )


def _history_line(line: Checkpoint, domains: list[str], targets: list[str]) -> Epoch:
    fields = line.model_dump()

    def percent(name: str, split: str) -> float:
        return 100 * fields[f"env{domains.index(name)}_{split}_acc"]

    return {
        "epoch": int(line.epoch) + 1,
        "step": line.step + 1,  # DomainBed numbers a step from 0, and dgbench counts those taken
        "train_loss": next((fields[name] for name in _LOSSES if name in fields), None),
        "val_accuracy": fmean(percent(name, "out") for name in domains if name not in targets),
        "target_accuracy": fmean(percent(name, "in") for name in targets),
        **{f"target_accuracy/{name}": percent(name, "in") for name in targets},
        "seconds": None,
    }


def _dataset(domainbed_name: str, count: int) -> tuple[str, list[str]]:
    """DomainBed records no names of domains, so those of another dataset are numbers."""
    for name, config in shipped_configs("dataset").items():
        about = config["dataset"].get("about", {})
        if about.get("domainbed_name") == domainbed_name and len(about["domainbed_order"]) == count:
            return name, about["domainbed_order"]
    return domainbed_name, [f"env{number}" for number in range(count)]


def _backbone(dataset: str, settings: dict[str, Any]) -> dict[str, str]:
    """DomainBed picks it by the size of the images, and only then by the hyper-parameters."""
    if "MNIST" in dataset or dataset == "Debug28":
        return {"name": "mnist_cnn", "weights": "none"}
    if named := [settings[key] for key in ("backbone", "arch") if isinstance(settings.get(key), str)]:  # in a fork
        return {"name": named[0], "weights": "unrecorded"}
    if settings.get("vit") and settings.get("dinov2"):
        return {"name": "vit_base_patch14_dinov2", "weights": "lvd142m"}
    if settings.get("vit"):
        return {"name": "vit", "weights": "unrecorded"}
    if settings.get("resnet50_augmix"):  # it overrules resnet18
        return {"name": "resnet50", "weights": "ram_in1k"}
    return {"name": "resnet18" if settings.get("resnet18") else "resnet50", "weights": "tv_in1k"}
