"""Which records belong to an experiment. With it, the tables need neither the data nor torch."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import yaml
from pydantic import BaseModel, Field

from dgbench.common.errors import UserError
from dgbench.common.files import write_atomically
from dgbench.common.text import in_runs_dir
from dgbench.experiments.definition import Experiment
from dgbench.experiments.expansion import Point
from dgbench.runs.folder import read_if_whole
from dgbench.runs.record import DamagedFile, Stored

log = logging.getLogger(__name__)

NAME = "experiment.json"


class Group(BaseModel):
    #: The keys among whose values the report chooses.
    searched: list[str]
    #: Relative to `runs_dir`.
    records: list[str]


def as_groups(records: Iterable[tuple[Point, str]]) -> list[Group]:
    """One for each grid, with each of its records once."""
    groups: dict[tuple[int, tuple[str, ...]], dict[str, None]] = defaultdict(dict)
    for point, path in records:
        groups[point.grid, point.searched][path] = None
    return [Group(searched=list(searched), records=list(paths)) for (_, searched), paths in groups.items()]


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
    #: Where it was read from, if the runs are not there, so that the copies of their records stand in.
    folder: Path | None = Field(default=None, exclude=True)
    #: Whether its records were found by their settings, and so may be of either precision.
    is_matched: bool = Field(default=False, exclude=True)

    def command_in(self, runs_dir: Path) -> str:
        return shlex.join(in_runs_dir(shlex.split(self.command), runs_dir))

    def replace_stored(self, runs_dir: Path) -> None:
        path = experiment_folder(runs_dir, self.experiment.name) / self.budget / NAME
        earlier = read_if_whole(Manifest, path)
        if earlier and (dropped := earlier.records() - self.records() - set(self.without_oracle.values())):
            log.warning(
                f"The tables of {self.experiment.name} will leave out {len(dropped)} records that they had. "
                f"The runs are kept, and this brings them back: {earlier.command_in(runs_dir)}"
            )
        self.save(path)

    def records(self) -> set[str]:
        return {path for group in self.groups for path in group.records}

    def file_of(self, record: str, runs_dir: Path) -> Path:
        return _copy_of(record, self.folder) if self.folder else runs_dir / record

    def save_with_records(self, runs_dir: Path, folder: Path) -> None:
        """So that the folder alone gives the tables, and says how to train their runs."""
        wanted = self.records() | set(self.without_oracle.values())
        copies = {_copy_of(each, folder): runs_dir / each for each in wanted if (runs_dir / each).is_file()}
        for copy, original in copies.items():
            write_atomically(copy, original.read_bytes())
        definition = self.experiment.model_dump(mode="json", exclude_defaults=True)
        write_atomically(folder / "experiment.yaml", yaml.safe_dump(definition, sort_keys=False, allow_unicode=True))
        self.save(folder / NAME)


def manifests_under(folder: Path, runs_dir: Path) -> list[Manifest]:
    manifests = []
    for file in sorted(folder.rglob(NAME)):
        try:
            manifest = Manifest.load(file)
        except DamagedFile as reason:
            raise UserError(f"{file} is {reason}. Repeat `dgbench reproduce`, which writes it anew.") from None
        if not any((runs_dir / each).is_file() for each in (*manifest.records(), *manifest.without_oracle.values())):
            manifest.folder = file.parent
        manifests.append(manifest)
    return manifests


def manifests_of(name: str, runs_dir: Path) -> list[Manifest]:
    """One for each budget. `runs_dir` may also be the experiment's folder alone."""
    own = experiment_folder(runs_dir, name)
    if own.is_dir():
        return manifests_under(own, runs_dir)
    is_alone = not (runs_dir / "experiments").is_dir()
    return [each for each in manifests_under(runs_dir, runs_dir) if each.experiment.name == name] if is_alone else []


def _copy_of(record: str, folder: Path) -> Path:
    """Under another name, since a report of all runs would count a second result.json twice."""
    return folder / "records" / f"{'-'.join(Path(record).parts[:-1])}.json"


def experiment_folder(runs_dir: Path, name: str) -> Path:
    """It has a folder for each budget."""
    return runs_dir / "experiments" / re.sub(r"[^\w-]+", "_", name)
