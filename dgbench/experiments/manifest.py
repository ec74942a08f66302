"""Which records belong to an experiment. With it, the tables need neither the data nor torch."""

import logging
import re
import shlex
from pathlib import Path

from pydantic import BaseModel

from dgbench.experiments.definition import Experiment
from dgbench.printed_commands import in_runs_dir
from dgbench.runs.folder import read_if_whole
from dgbench.runs.record import Stored

log = logging.getLogger(__name__)

NAME = "experiment.json"


class Group(BaseModel):
    #: The keys among whose values the report chooses.
    searched: list[str]
    #: Relative to `runs_dir`.
    records: list[str]


class Manifest(Stored):
    experiment: Experiment
    budget: str
    methods: list[str]
    groups: list[Group]
    #: What trains the missing runs.
    command: str
    notes: list[str] = []
    #: A record with the oracle → that of the same training without it, which is shown until the first is done.
    without_oracle: dict[str, str] = {}

    def command_in(self, runs_dir: Path) -> str:
        return shlex.join(in_runs_dir(shlex.split(self.command), runs_dir))

    def replace_stored(self, runs_dir: Path) -> None:
        path = experiment_folder(runs_dir, self.experiment.name) / self.budget / NAME
        earlier = read_if_whole(Manifest, path)
        if earlier and (dropped := earlier._records() - self._records() - set(self.without_oracle.values())):
            log.warning(
                f"The tables of {self.experiment.name} will leave out {len(dropped)} records that they had. "
                f"The runs are kept, and this brings them back: {earlier.command_in(runs_dir)}"
            )
        self.save(path)

    def _records(self) -> set[str]:
        return {path for group in self.groups for path in group.records}


def experiment_folder(runs_dir: Path, name: str) -> Path:
    """It has a folder for each budget."""
    return runs_dir / "experiments" / re.sub(r"[^\w-]+", "_", name)
