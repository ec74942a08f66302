"""`dgbench train` without -m: every held-out set of one configuration."""

from collections.abc import Sequence

from hydra.conf import ConfigSourceInfo
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from dgbench.cli.app import command_started, plain
from dgbench.cli.ending import conclude
from dgbench.config.resolve import resolve
from dgbench.engine.execute import check, execute_together
from dgbench.engine.plan import plan_runs
from dgbench.errors import UserError
from dgbench.settings import Settings


def train_job(config: DictConfig) -> None:
    command = HydraConfig.get()
    settings = settings_of(config, command.overrides.task, command.runtime.config_sources)
    if config.print_config:
        print(OmegaConf.to_yaml(settings.as_config()))
        return
    if (launcher := command.runtime.choices["hydra/launcher"]) != "basic":
        raise UserError(f"hydra/launcher={launcher} only acts in a sweep. Add -m, also for a single configuration.")
    runs = plan_runs(settings)
    check(runs, command_started())
    records = []
    for done, run in enumerate(runs):
        records += execute_together([run], command_started(), runs_left=len(runs) - done)
    conclude(records, settings.runs_dir)


def settings_of(config: DictConfig, overrides: Sequence[str], sources: Sequence[ConfigSourceInfo]) -> Settings:
    own_dirs = [f"--config-dir={each.path}" for each in sources if each.provider == "command-line"]
    return resolve(plain(config), [*overrides, *own_dirs])
