"""dgbench from Python: in a notebook, a test, an Optuna study or a Hydra app. docs/api.md shows how.

Each function takes the words of its command, and the same keys as keyword arguments. A dotted key goes in
`overrides`. A mistake raises `dgbench.UserError`.
"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from dgbench.calls.call import Call, PathLike, command_words
from dgbench.calls.callback import CallbackTracker, OnEvaluation
from dgbench.calls.trained_run import TrainedRun, raise_if_failed
from dgbench.common.errors import RunFailed, UserError
from dgbench.common.validation import validated_value
from dgbench.launch.ending import require_scores
from dgbench.launch.sweep import Sweep

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["RunFailed", "TrainedRun", "merge", "reproduce", "results", "train"]


def train(
    *words: str,
    overrides: Mapping[str, Any] | None = None,
    config_dir: PathLike | None = None,
    on_evaluation: OnEvaluation | None = None,
    as_command: bool = False,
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
        as_command: for `dgbench train`, whose process is its own: a sweep needs -m, the allocator is retuned,
            and a failed run is returned like any other.

    Raises:
        RunFailed: once all runs have ended, if one of them crashed. Its `runs` holds them all.
    """
    if on_evaluation is not None and not callable(on_evaluation):
        raise UserError(f"on_evaluation is {on_evaluation!r}. Give a function that takes one argument.")
    with Call(words, _merged(keys, overrides), config_dir, as_command) as call:
        sweep = Sweep(call.arguments, call.nodes, needs_flag=as_command)
        runs = sweep.plan(call.adopt)
        sweep.train(runs, partial(CallbackTracker, on_evaluation) if on_evaluation else None)
        trained = [TrainedRun(run, call.arguments.config_dirs) for run in runs]
    if not as_command:
        raise_if_failed(trained)
    return trained


def merge(
    *words: str,
    how: str = "diwa",
    overrides: Mapping[str, Any] | None = None,
    config_dir: PathLike | None = None,
    as_command: bool = False,
    **keys: Any,
) -> list[TrainedRun]:
    """Train a sweep as `train` does, average its runs' weights, and return the averages as runs of their own.

    Args:
        how: "diwa" averages those that help on source validation, and "uniform" all. Both give one run for each
            method, held-out set and seed. "wise" blends each run with the network that it started from.
    """
    from dgbench.merging.plan import How, plan_merges

    with Call(words, _merged(keys, overrides), config_dir, as_command) as call:
        way = validated_value(How, how, "how")
        sweep = Sweep(call.arguments, call.nodes)
        runs = sweep.plan(call.adopt)
        merges = plan_merges(runs, way)
        sweep.train(runs)
        raise_if_failed([TrainedRun(run, call.arguments.config_dirs) for run in runs])

        from dgbench.merging.execute import merge as merge_one

        for each in merges:
            merge_one(each)
        return [TrainedRun(each, call.arguments.config_dirs) for each in merges]


def results(
    *words: str, overrides: Mapping[str, Any] | None = None, config_dir: PathLike | None = None, **keys: Any
) -> "pd.DataFrame":
    """The table that `dgbench report format=csv` prints, with one row per cell. It takes that command's keys."""
    from dgbench.calls.results import read_results
    from dgbench.reports.formats import tidy_frame

    found = read_results(command_words(words, _merged(keys, overrides), config_dir))
    if found.settings.output is not None:
        raise UserError("api.results writes no file. Leave out output, and call .to_csv() on what it returns.")
    return tidy_frame(found.report)


def reproduce(
    *words: str,
    overrides: Mapping[str, Any] | None = None,
    config_dir: PathLike | None = None,
    as_command: bool = False,
    **keys: Any,
) -> "pd.DataFrame":
    """Train what an experiment lacks, print and save its tables, and return them in the form of `results`.

    The first word may be the experiment's name or file. The others, and the keys, are those of `dgbench reproduce`.
    `method`, `backbone` and `dataset` may be objects, as in `train`.
    """
    from dgbench.launch.reproduction import Reproduction

    keys = _merged(keys, overrides)
    if words and not as_command and "=" not in str(words[0]) and not str(words[0]).startswith("-"):
        keys["experiment"], words = words[0], words[1:]
    with Call(words, keys, config_dir, as_command) as call:
        reproduction = Reproduction(call.arguments, call.nodes, call.adopt)
        runs, table = reproduction.run()
        trained = [TrainedRun(run, call.arguments.config_dirs) for run in runs]
    if as_command:
        require_scores([run.stored for run in trained], reproduction.runs_dir)
        if "verdict" in table and (differing := (table.verdict == "differs").sum()):
            raise RunFailed(f"{differing} of {len(table)} cells differ from the stored ones.")
    raise_if_failed(trained)
    return table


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
