"""`dgbench train` without -m: every held-out set of one configuration."""

import logging
import shlex
from collections.abc import Sequence

from hydra.conf import ConfigSourceInfo
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from dgbench.cli.app import command_started, plain
from dgbench.cli.launch import end_if_unscored
from dgbench.config.resolve import resolve
from dgbench.engine.execute import check, execute
from dgbench.engine.plan import Run, plan_runs
from dgbench.errors import UserError, listing
from dgbench.runs.record import Record
from dgbench.settings import Settings

log = logging.getLogger(__name__)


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
    conclude(runs, [execute(run, command_started(), runs_left=len(runs) - done) for done, run in enumerate(runs)])


def settings_of(config: DictConfig, overrides: Sequence[str], sources: Sequence[ConfigSourceInfo]) -> Settings:
    own_dirs = [f"--config-dir={each.path}" for each in sources if each.provider == "command-line"]
    return resolve(plain(config), [*overrides, *own_dirs])


def conclude(runs: Sequence[Run], records: Sequence[Record]) -> None:
    """Print the command's table, and exit with an error if any run has no score."""
    from dgbench.reports.build import build_report
    from dgbench.reports.text import print_sheets
    from dgbench.reports.view import View

    records = list({(record.run_id, record.score_id): record for record in records}.values())
    ranked = [record for record in records if record.config["dataset"].get("task") == "retrieval"]
    fair = View(baseline=None, published=False)
    oracle = [fair.model_copy(update={"rule": "oracle"})] * any("oracle" in record.scores for record in records)
    for view in (fair, *oracle):
        print_sheets(build_report(records, view, list_gaps=False).sheets)
        print_sheets(build_report(ranked, view.model_copy(update={"metric": ("mAP",)}), list_gaps=False).sheets)
    for record in (each for each in records if not each.targets and each.status == "done"):
        runs_dir = [each for each in record.provenance["overrides"] if each.startswith("runs_dir=")]
        print(
            f"{record.method} trained on {listing(record.sources)}, with no domain held out: "
            f"{record.scores['source_val'].val_accuracy:.1f}% on their validation images. To use it:\n"
            f"  {shlex.join(['dgbench', 'predict', f'run={record.run_id}', *runs_dir, 'images=FOLDER'])}"
        )
    end_if_unscored(runs)
