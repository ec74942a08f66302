"""What `predict`, `evaluate` and `export` share: which model, and where to write."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from omegaconf import DictConfig

from dgbench.cli.app import run_command
from dgbench.common.errors import UserError, suggest
from dgbench.common.files import output_file
from dgbench.common.settings import Section
from dgbench.config.arguments import parsed
from dgbench.config.foreign_keys import split_arguments, values_by_key
from dgbench.runs.folder import find_run

if TYPE_CHECKING:
    from dgbench.inference.model import TrainedModel

#: Keys of `dgbench train`, each with its values as the command line writes them.
Changes = dict[str, list[str]]


class RunChoice(Section):
    run: str | None
    rule: Literal["source_val", "last"]
    runs_dir: Path
    own_code: Path | None
    output: Path | None

    def load(self, test_time: Mapping[str, Any]) -> "TrainedModel":
        if not self.run:
            raise UserError("Name a run, as run=ID or run=FOLDER. `dgbench runs` lists them.")
        find_run(self.run, self.runs_dir.expanduser())  # a mistake is told before torch is imported
        from dgbench.inference.loading import load_model

        return load_model(self.run, self.rule, self.runs_dir, self.own_code, test_time)

    def writable_output(self, suffix: str) -> Path | None:
        return output_file(self.output, suffix) if self.output else None


def require_no_input(key: str, output: Path | None, datasets: Sequence[Path | None]) -> None:
    """A metadata.csv is spared wherever it lies, since readers find it without being told."""
    if output is None or not output.exists():
        return
    inputs = [path.expanduser() for path in datasets if path and path.expanduser().exists()]
    if output.name.lower() == "metadata.csv" or any(map(output.samefile, inputs)):
        raise UserError(f"{key}={output} would replace the dataset's own list. Name another file.")


def run_with_changes(name: str, job: Callable[[DictConfig, Changes], None], train_keys: Sequence[str] = ()) -> None:
    """Of the keys of `dgbench train`, the command takes `method.*` and the keys or whole sections `train_keys`."""
    sys.argv[1:], foreign = split_arguments(name, sys.argv[1:])

    def with_changes(config: DictConfig) -> None:
        for key in (each.partition("=")[0] for each in foreign):
            if not key.startswith("method.") and not f"{key}.".startswith(tuple(f"{each}." for each in train_keys)):
                valid = [*map(str, config), "method.alpha", *train_keys]
                if "dataset" in train_keys:
                    valid.append("dataset.path")
                raise UserError(f"`dgbench {name}` cannot set {key}. {suggest(key, valid)}")
        job(config, values_by_key(name, foreign))

    run_command(name, with_changes)


def variants(changes: Changes) -> list[dict[str, Any]]:
    """Every combination of the `method.*` values."""
    swept = {key.removeprefix("method."): values for key, values in changes.items() if key.startswith("method.")}
    return [dict(zip(swept, map(parsed, values), strict=True)) for values in product(*swept.values())]


def one_variant(changes: Changes) -> dict[str, Any]:
    first, *others = variants(changes)
    if others:
        raise UserError("This command takes one value of each option. `dgbench evaluate` compares several.")
    return first
