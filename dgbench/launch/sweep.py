"""From the arguments of `train` to its runs: every combination is planned and checked, and then launched."""

import logging
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from time import time

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import OmegaConf

from dgbench.common.errors import UserError
from dgbench.common.settings import Settings
from dgbench.config import CONFIG_DIR
from dgbench.config.arguments import Arguments, parse_override
from dgbench.config.composer import Composer, Nodes, Values, plain
from dgbench.config.foreign_keys import swept_values
from dgbench.config.hydra_errors import as_user_errors
from dgbench.config.resolve import load_settings
from dgbench.data.loaded import LoadedDataset
from dgbench.launch.launchers import check_launch, in_this_process, launch
from dgbench.swept import require_few_combinations, swept_arguments
from dgbench.training.plan import Run, as_jobs, plan_runs
from dgbench.training.tracking.base import Tracker

log = logging.getLogger(__name__)


class Sweep:
    """One configuration or many. With `needs_flag`, as on the command line, many or a launcher need -m."""

    def __init__(self, arguments: Arguments, nodes: Nodes | None = None, needs_flag: bool = False) -> None:
        flags = arguments.flags
        self._started, self._name = time(), flags.config_name
        self._composer = Composer("train", arguments.config_dirs, nodes, Path(flags.config_path or CONFIG_DIR))
        self._config = self._composer.compose(arguments.overrides, RunMode.MULTIRUN, self._name)
        self._hydra = self._config.hydra
        self._given = [each for each in arguments.overrides if not parse_override(each).is_hydra_override()]
        self._flagged = flags.multirun or self._hydra.mode == RunMode.MULTIRUN
        self._several = any(parse_override(each).is_sweep_override() for each in self._given)
        if needs_flag and not self._flagged:
            if self._several:
                self._composer.compose(self._given, RunMode.RUN, self._name)  # which raises, and names the key
            if not in_this_process(self._hydra.launcher):
                launcher = self._hydra.runtime.choices["hydra/launcher"]
                raise UserError(
                    f"hydra/launcher={launcher} only acts in a sweep. Add -m, also for a single configuration."
                )

    def plan(self, adopt: Callable[[Settings], Settings] = lambda settings: settings) -> list[Run]:
        """Each score once. `adopt` sees every configuration first. Those with `print_config` are only printed."""
        folders = [f"--config-dir={folder}" for folder in self._composer.config_dirs]
        datasets: dict[str, LoadedDataset] = {}
        runs = []
        combinations = self._combinations()
        all_swept = swept_arguments([overrides for overrides, _ in combinations])
        for (overrides, values), swept in zip(combinations, all_swept, strict=True):
            settings = adopt(load_settings(values, [*overrides, *folders])).model_copy(update={"swept": swept})
            if values["print_config"]:
                print(OmegaConf.to_yaml(settings.as_config()))
            else:
                runs += plan_runs(settings, datasets)
        return [run for job in as_jobs(runs) for run in job]

    def train(self, runs: Sequence[Run], tracker_of: Callable[[Run], Tracker] | None = None) -> None:
        if tracker_of and not in_this_process(self._hydra.launcher):
            raise UserError("on_evaluation cannot follow the jobs of other processes. Leave out hydra/launcher.")
        check_launch(runs, self._hydra.launcher, self._started)
        launch(as_jobs(runs), self._hydra, self._composer.config_dirs, self._started, tracker_of)

    def _combinations(self) -> list[tuple[list[str], Values]]:
        with as_user_errors("train"):
            if not (self._flagged or self._several):
                return [(self._given, plain(self._config))]
            sweeper = self._hydra.sweeper
            if not sweeper._target_.endswith(".BasicSweeper"):
                raise UserError("dgbench sweeps over listed values only. Leave out hydra/sweeper.")
            from_files = [f"{key}={values}" for key, values in (sweeper.params or {}).items()]
            swept = OverridesParser.create(self._composer.loader).parse_overrides(from_files + self._given)
            require_few_combinations(prod(len(swept_values(each)) for each in swept if each.is_sweep_override()))
            (combinations,) = BasicSweeper.split_arguments(swept, max_batch_size=None)
        log.info("Combinations in this sweep: %d. Checking each.", len(combinations))
        return [(overrides, self._composer.values(overrides, self._name)) for overrides in combinations]
