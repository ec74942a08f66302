"""One Hydra job of `dgbench train`: every held-out set of one configuration."""

import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dgbench.cli.app import EXIT_FAILED_RUN, command_started, plain
from dgbench.config.resolve import resolve
from dgbench.console import show_messages
from dgbench.engine.execute import check, execute
from dgbench.engine.plan import plan_runs
from dgbench.files import write_atomically
from dgbench.runs.record import Record

log = logging.getLogger(__name__)

#: In a sweep, each job leaves its records under this name, for the table at the end.
JOB_RECORDS = "records.json"


def train_job(config: DictConfig) -> None:
    show_messages()  # a launcher's worker is a new process
    if config.print_config:
        print(OmegaConf.to_yaml(resolve(plain(config)).as_config()))
        return
    job = HydraConfig.get()
    in_sweep = job.mode == RunMode.MULTIRUN
    own_dirs = [each.path for each in job.runtime.config_sources if each.provider == "command-line"]
    runs = plan_runs(resolve(plain(config), [*job.overrides.task, *(f"--config-dir={path}" for path in own_dirs)]))
    if not in_sweep:  # a sweep checks all its jobs before the first
        check(runs, command_started())
    records = [execute(run, command_started(), runs_left=len(runs) - done) for done, run in enumerate(runs)]
    if in_sweep:
        content = json.dumps([record.model_dump(mode="json") for record in records])
        write_atomically(Path(job.runtime.output_dir) / JOB_RECORDS, content)
    else:
        conclude(records)


def conclude(records: Sequence[Record]) -> None:
    """Print the command's table, and exit with an error if any run has no score."""
    from dgbench.reports.render import print_tables
    from dgbench.reports.tables import build_tables

    records = list({(record.run_id, record.score_id): record for record in records}.values())
    rules = ["source_val", "oracle"] if any("oracle" in record.scores for record in records) else ["source_val"]
    ranked = [record for record in records if record.config["dataset"].get("task") == "retrieval"]
    for rule in rules:
        tables = build_tables(records, rule, "accuracy", list_gaps=False)
        print_tables(tables + build_tables(ranked, rule, "mAP", list_gaps=False))
    if unscored := sum(record.status != "done" for record in records):
        log.error("%d of %d runs failed or diverged; the notes under the table say why.", unscored, len(records))
        sys.exit(EXIT_FAILED_RUN)
