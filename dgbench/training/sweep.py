"""The main road, from a command's keys to its records: settings, plan, and launch."""

import logging
from collections.abc import Callable
from time import time

from omegaconf import OmegaConf

from dgbench.common.errors import RunFailed
from dgbench.config.composer import Composer
from dgbench.config.keys import Keys
from dgbench.runs.record import FINISHED, Record
from dgbench.training.launch import Launch, Launcher
from dgbench.training.plan import Planner, Run
from dgbench.training.tracking.base import Tracker

log = logging.getLogger(__name__)


class Sweep:
    """One configuration or many. Making one plans its runs; under `print_config`, it prints them and has none."""

    def __init__(self, composer: Composer, keys: Keys, multirun: bool) -> None:
        self._started, self._launcher = time(), Launcher.of(composer, keys)
        sweep = composer.sweep(keys, multirun)
        if len(sweep) > 1:
            log.info("Combinations in this sweep: %d. Checking each.", len(sweep))
        for settings in sweep:
            if settings.print_config:
                print(OmegaConf.to_yaml(settings.as_config()))
        self.runs = Planner().sweep(settings for settings in sweep if not settings.print_config)

    def train(self, tracker_of: Callable[[Run], Tracker] | None = None) -> list[Record]:
        Launch(self.runs, self._launcher, self._started).run(tracker_of)
        return [run.stored_record() for run in self.runs]

    def merge(self, how: object) -> list[Run]:
        """Train the runs, and average them. Returns the averages."""
        from dgbench.training.merge_plan import plan_merges

        merges = plan_merges(self.runs, how)
        if failed := [record for record in self.train() if record.status not in FINISHED]:
            raise RunFailed(
                f"{len(failed)} of {len(self.runs)} runs failed. The first, {failed[0].run_id}: {failed[0].error}"
            )
        from dgbench.training.merging import merge

        for run in merges:
            merge(run)
        return list(merges)
