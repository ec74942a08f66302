"""`dgbench train -m`: checks every combination, launches one job per training run, and prints one table."""

import logging
import sys
import traceback
from collections.abc import Sequence
from typing import Any, cast

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from dgbench.cli.app import EXIT_FAILED_RUN, command_started, mistakes_end_the_command
from dgbench.cli.commands.train import settings_of
from dgbench.cli.ending import conclude, stored_records
from dgbench.data.loaded import LoadedDataset
from dgbench.engine.execute import check
from dgbench.engine.plan import as_jobs, plan_runs
from dgbench.errors import UserError
from dgbench.launch.launchers import launch, trains_here

log = logging.getLogger(__name__)


class SweepCallback(Callback):
    """Takes the sweep over from Hydra's sweeper, which would queue a job per α and run a job's targets in turn.

    It always ends by exiting, since Hydra turns a callback's exceptions into warnings and goes on.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            with mistakes_end_the_command("train"):
                _sweep(config, kwargs["config_name"])
        except Exception:
            traceback.print_exc()
            sys.exit(EXIT_FAILED_RUN)
        sys.exit()


def _sweep(config: DictConfig, config_name: str) -> None:
    combinations = _combinations(config.hydra)
    log.info("Combinations in this sweep: %d. Checking each.", len(combinations))
    datasets: dict[str, LoadedDataset] = {}
    runs = []
    for overrides in combinations:
        composed = hydra.compose(config_name, list(overrides))
        settings = settings_of(composed, overrides, config.hydra.runtime.config_sources)
        if composed.print_config:
            print(OmegaConf.to_yaml(settings.as_config()))
        else:
            runs += plan_runs(settings, datasets)
    if not runs:
        return
    check(runs, command_started(), trains_here(config.hydra.launcher))
    launch(as_jobs(runs), config.hydra.overrides.hydra, config.hydra.launcher)
    conclude(stored_records(runs), runs[0].settings.runs_dir)


def _combinations(options: DictConfig) -> Sequence[Sequence[str]]:
    if not options.sweeper._target_.endswith(".BasicSweeper"):
        raise UserError("dgbench sweeps over listed values only. Leave out hydra/sweeper.")
    from_files = [f"{key}={values}" for key, values in (options.sweeper.params or {}).items()]
    given = cast(list[str], OmegaConf.to_container(options.overrides.task, resolve=False))
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    return BasicSweeper.split_arguments(parser.parse_overrides(from_files + given), max_batch_size=None)[0]
