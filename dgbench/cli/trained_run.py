"""What `predict`, `evaluate` and `export` share: which model, and where to write."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from omegaconf import DictConfig

from dgbench.cli.app import run_command
from dgbench.cli.foreign_arguments import parsed, split_arguments, values_by_key
from dgbench.errors import UserError
from dgbench.files import require_writable
from dgbench.runs.finding import find_run
from dgbench.settings import Section

if TYPE_CHECKING:
    from dgbench.trained.model import TrainedModel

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
        from dgbench.trained.loading import load

        return load(self.run, rule=self.rule, runs_dir=self.runs_dir, own_code=self.own_code, **test_time)

    def writable_output(self, suffix: str) -> Path | None:
        if self.output is None:
            return None
        output = self.output.expanduser()
        if output.is_dir() or output.suffix.lower() != suffix:
            raise UserError(f"output={self.output} must name a {suffix} file.")
        require_writable(output.parent, "output")
        return output


def run_with_changes(name: str, job: Callable[[DictConfig, Changes], None]) -> None:
    given = sys.argv[1:]
    sys.argv[1:], foreign = split_arguments(name, given)
    run_command(name, lambda config: job(config, values_by_key(name, foreign, given)))


def variants(changes: Changes, others: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Every combination of the `method.*` values. Of the remaining keys, only the sections `others` may be set."""
    swept = {key.removeprefix("method."): values for key, values in changes.items() if key.startswith("method.")}
    for key in changes:
        if not key.startswith("method.") and key.partition(".")[0] not in others:
            raise UserError(f"{key} was fixed when the run was trained. Leave it out; --help lists what can be set.")
    return [dict(zip(swept, map(parsed, values), strict=True)) for values in product(*swept.values())]


def one_variant(changes: Changes) -> dict[str, Any]:
    first, *others = variants(changes)
    if others:
        raise UserError("This command takes one value of each option. `dgbench evaluate` compares several.")
    return first
