"""Before a sweep, checks every job; after it, prints one table of them all."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from dgbench.cli.app import command_started, mistakes_end_the_command, plain
from dgbench.cli.train_job import JOB_RECORDS, conclude
from dgbench.config.resolve import resolve
from dgbench.engine.execute import check
from dgbench.engine.plan import plan_runs
from dgbench.runs.record import Record

log = logging.getLogger(__name__)


class SweepCallback(Callback):
    """Hydra turns a callback's exceptions into warnings, so both ends stop the command by exiting."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if config.print_config:
            return
        with mistakes_end_the_command("train"):
            jobs = list(product(*_choices(config.hydra.overrides.task)))
            log.info("Checking the %d jobs of this sweep.", len(jobs))
            here = config.hydra.launcher._target_.endswith(".BasicLauncher")
            for overrides in jobs:
                job = hydra.compose(kwargs["config_name"], list(overrides))
                check(plan_runs(resolve(plain(job))), command_started(), here)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        files = list(folder.rglob(JOB_RECORDS))
        records = [Record.model_validate(each) for file in files for each in json.loads(file.read_text())]
        _tidy(folder, [*files, folder / "multirun.yaml"])
        if records:
            conclude(records)


def _tidy(folder: Path, files: Sequence[Path]) -> None:
    """Remove what only served the sweep. A launcher's logs stay."""
    for file in files:
        file.unlink(missing_ok=True)
    for each in [*folder.iterdir(), folder]:
        with suppress(OSError):  # not an empty folder
            each.rmdir()


def _choices(arguments: Sequence[str]) -> Iterator[list[str]]:
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    for argument, override in zip(arguments, parser.parse_overrides(list(arguments)), strict=True):
        if override.is_discrete_sweep():
            yield [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
        else:
            yield [argument]
