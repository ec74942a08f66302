"""dgbench from Python: in a notebook, a test, an Optuna study or a Hydra app. docs/api.md shows how.

Each function takes the words of its command, and the same keys as keyword arguments. A dotted key goes in
`overrides`. A mistake raises `dgbench.UserError`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dgbench.common.errors import RunFailed, UserError
from dgbench.common.plugins import imported_afresh, is_in_memory, unregister
from dgbench.common.process import borrowed_process, random_state_kept, torch_defaults
from dgbench.common.settings import Settings
from dgbench.config.command import Command
from dgbench.config.composer import Composer, Inline
from dgbench.config.keys import each_of
from dgbench.config.objects import with_values
from dgbench.fitting.request import FitRecord, fit_request
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Epoch, metric_text
from dgbench.training.plan import Run
from dgbench.training.sweep import Sweep
from dgbench.training.tracking.base import Tracker

if TYPE_CHECKING:
    import pandas as pd

    from dgbench.inference.model import TrainedModel

__all__ = ["RunFailed", "TrainedRun", "fit", "merge", "reproduce", "results", "train"]

Folder = str | PathLike[str]
OnEvaluation = Callable[[dict[str, Any]], Any]


class TrainedRun:
    """One training, scored on one set of held-out domains.

    Attributes:
        id: the same as the command gives this run.
        sources, targets: the domains that trained, and those that were held out.
        status: "done", "diverged", "stopped" or "failed".
        accuracy, val_accuracy: in percent, on the targets and on source validation, at the epoch that source
            validation selects. None without a score.
        metrics, val_metrics: likewise, every metric of the task, by name.
        path: its result.json.
    """

    def __init__(self, run: Run) -> None:
        self.settings, self.stored = run.settings, run.stored_record()
        self.id, self.sources, self.targets = run.id, run.sources, run.targets
        self.status: str = self.stored.status
        score = self.stored.scores.get("source_val")
        self.accuracy = score.accuracy if score else None
        self.val_accuracy = score.val_accuracy if score else None
        self.metrics, self.val_metrics = (score.metrics, score.val_metrics) if score else ({}, {})
        self.path = run.folder.record(run.score_id).absolute()
        self._title = str(run)

    def __repr__(self) -> str:
        task, metric = self.settings.task, self.settings.task.shown[0]
        score = f", {metric_text(metric, self.metrics[metric], task.errors)}" if self.metrics else ""
        return f"<run {self.id}: {self._title}: {self.status}{score}>"

    @property
    def record(self) -> dict[str, Any]:
        """What result.json holds."""
        return self.stored.model_dump(mode="json")

    @property
    def history(self) -> "pd.DataFrame":
        """One row for each validation."""
        import pandas as pd

        return pd.DataFrame(self.stored.history)

    def load(
        self, rule: Literal["source_val", "last"] = "source_val", *, calibrate: bool = True, **test_time: Any
    ) -> "TrainedModel":
        """As `dgbench.load`. The run's own code is trusted, since this program named it."""
        if not self.stored.scores:
            raise UserError(f"{self._title} has no model. It {self.status}: {self.stored.error}")
        from dgbench.inference.loading import load_model

        training = RunFolder(self.path.parents[2]).read_training()
        if training is not None and training.weights_hash != self.stored.provenance["weights_hash"]:
            raise UserError(f"The weights of {self._title} were replaced since. Call api.train again.")
        with borrowed_process(self.settings.config_dirs), ExitStack() as modules:
            own = self.settings.own_code()
            for target in sorted(own):
                modules.enter_context(imported_afresh(target))
            model = load_model(str(self.path), rule, self.settings.runs_dir, None, test_time, own)
        return model.calibrated() if calibrate else model


def train(
    *words: str,
    overrides: Mapping[str, Any] | None = None,
    config_dir: Folder | None = None,
    on_evaluation: OnEvaluation | None = None,
    **keys: Any,
) -> list[TrainedRun]:
    """Train what is not finished yet, and return one run for each configuration and held-out set.

    Args:
        words: as after `dgbench train`, such as "method=csu" or "seed=0,1,2".
        keys: such as `seed=1`. `method` may also be a class, `backbone` a function that makes a module, and
            `dataset` a DataFrame with the columns path, label and domain, or a dict of torch datasets.
        overrides: further keys, such as {"train.lr": 0.01}.
        config_dir: the folder of your own YAML and Python files.
        on_evaluation: is given each new line of the history, without the held-out domain's scores. If it returns
            True, the training ends there and is scored. What it raises stops the run and reaches the caller.

    Raises:
        RunFailed: once all runs have ended, if one of them crashed. Its `runs` holds them all.
    """
    if on_evaluation is not None and not callable(on_evaluation):
        raise UserError(f"on_evaluation is {on_evaluation!r}. Give a function that takes one argument.")
    with _call(words, keys, overrides, config_dir) as (composer, command):
        sweep = Sweep(composer, command.keys, command.multirun)
        sweep.train(partial(_Callback, on_evaluation) if on_evaluation else None)
        return _unless_failed(sweep.runs)


def fit(
    images: "Folder | pd.DataFrame",
    *words: str,
    overrides: Mapping[str, Any] | None = None,
    config_dir: Folder | None = None,
    **keys: Any,
) -> FitRecord:
    """Choose and train a model for the next site, write it to the folder `output`, and return what fit.json holds.

    Args:
        images: a folder, a manifest, or a DataFrame with the columns path, label and domain.
        keys: those of `dgbench fit`, such as `output="model"` and `minutes=10`.
    """
    from dgbench.fitting.shipping import fit_and_ship

    started = monotonic()
    source = {"images": Path(images)} if isinstance(images, str | PathLike) else {"dataset": images}
    with _call(words, source | keys, overrides, config_dir) as (composer, command):
        options, train_keys = fit_request(command)
        return fit_and_ship(composer, train_keys, options, started)


def merge(
    *words: str,
    how: str = "diwa",
    overrides: Mapping[str, Any] | None = None,
    config_dir: Folder | None = None,
    **keys: Any,
) -> list[TrainedRun]:
    """Train a sweep as `train` does, average its runs' weights, and return the averages as runs of their own.

    Args:
        how: "diwa" averages those that help on source validation, and "uniform" all. Both give one run for each
            method, held-out set and seed. "wise" blends each run with the network that it started from.
    """
    with _call(words, keys, overrides, config_dir) as (composer, command):
        return _unless_failed(Sweep(composer, command.keys, command.multirun).merge(how))


def results(
    *words: str, overrides: Mapping[str, Any] | None = None, config_dir: Folder | None = None, **keys: Any
) -> "pd.DataFrame":
    """The table that `dgbench report format=csv` prints, with one row per cell. It takes that command's keys."""
    from dgbench.experiments.results import read_results
    from dgbench.reports.formats import tidy_frame

    with _call(words, keys, overrides, config_dir) as (_, command):
        found = read_results(command)
    if found.options.output is not None:
        raise UserError("api.results writes no file. Leave out output, and call .to_csv() on what it returns.")
    return tidy_frame(found.report)


def reproduce(
    *words: str,
    overrides: Mapping[str, Any] | None = None,
    config_dir: Folder | None = None,
    **keys: Any,
) -> "pd.DataFrame":
    """Train what an experiment lacks, print and save its tables, and return them in the form of `results`.

    The first word may be the experiment's name or file. The others, and the keys, are those of `dgbench reproduce`.
    `method`, `backbone` and `dataset` may be objects, as in `train`.
    """
    from dgbench.experiments.reproduction import Reproduction

    if words and "=" not in str(words[0]) and not str(words[0]).startswith("-"):
        keys["experiment"], words = words[0], words[1:]
    with _call(words, keys, overrides, config_dir) as (composer, command):
        runs, table = Reproduction(composer, command).run()
        _unless_failed(runs)
    return table


@contextmanager
def _call(
    words: Sequence[str], keys: Mapping[str, Any], overrides: Mapping[str, Any] | None, config_dir: Folder | None
) -> Iterator[tuple[Composer, Command]]:
    """While it is open, the process is this call's, and the program's objects can be named in its keys."""
    if unfit := [word for word in words if not isinstance(word, str)]:
        raise UserError(f'Each argument without a name is text, such as "method=csu", but one is {unfit[0]!r}.')
    if asked := {"-h", "--help", "--cfg", "--version"} & set(words):
        raise UserError(
            f"Only the command line takes {asked.pop()}. Use help(), print_config=True or dgbench.__version__."
        )
    command = Command.parse([*words, *([] if config_dir is None else [f"--config-dir={Path(config_dir)}"])])
    with borrowed_process(command.config_dirs), ExitStack() as afterwards:
        command = replace(command, keys=with_values(command.keys, _merged(keys, overrides)))
        for dataset in each_of(command.keys.get("dataset")):
            if isinstance(dataset, Inline):
                afterwards.callback(unregister, dataset.values["_target_"])  # which frees the images
        imported: set[str] = set()

        def adopt(settings: Settings) -> Settings:
            for target in sorted(settings.own_code() - imported):
                imported.add(target)
                afterwards.enter_context(imported_afresh(target))
            return _for_a_program(settings)

        yield Composer(command.config_dirs, adopt), command


def _for_a_program(settings: Settings) -> Settings:
    changes: dict[str, Any] = {}
    if "speed.keep_memory" not in settings.given:
        changes["speed"] = settings.speed.model_copy(update={"keep_memory": False})  # it cannot be undone
    if is_in_memory((dataset := settings.dataset).import_path):  # its reader keeps the images as the network gets them
        layout = {name: getattr(dataset, name) for name in ("size", "resample", "value_range", "bands")}
        changes["dataset"] = dataset.model_copy(update={"layout": layout})
    return settings.model_copy(update=changes)


def _merged(keys: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    if overrides is not None and not isinstance(overrides, Mapping):
        raise UserError('overrides is a dict, such as {"train.lr": 0.01}. Pass words such as "train.lr=0.01" first.')
    merged = dict(keys)
    for key, value in (overrides or {}).items():
        if key in keys and isinstance(value, Mapping):  # as in method="csu", overrides={"method": {"p": 1}}
            merged |= {f"{key}.{name}": each for name, each in value.items()}
        else:
            merged[key] = value
    return merged


def _unless_failed(runs: Sequence[Run]) -> list[TrainedRun]:
    """To diverge or to be stopped is an outcome; a crash is an error."""
    trained = [TrainedRun(run) for run in runs]
    if failed := [run for run in trained if run.status in ("failed", "running")]:
        first = failed[0]
        error = RunFailed(
            f"{len(failed)} of {len(runs)} runs failed. The first, {first.id}: {first.stored.error}", trained
        )
        if (trace := first.path.with_name("traceback.txt")).is_file():
            error.add_note(trace.read_text())
        raise error
    return trained


class _Callback(Tracker):
    """`on_evaluation`."""

    def __init__(self, callback: OnEvaluation, run: Run) -> None:
        self._callback, self._run_id = callback, run.id

    def evaluated(self, line: Epoch) -> bool:
        # Under eval.oracle a line holds the held-out domain's scores, which must decide nothing.
        on_sources = {key: value for key, value in line.items() if not key.startswith("target_")}
        with random_state_kept(), torch_defaults():  # what it draws or switches off must not change the run
            answer = self._callback({"run_id": self._run_id, **on_sources})
        return isinstance(answer, bool | np.bool_) and bool(answer)  # not the count that a file's write returns
