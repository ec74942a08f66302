"""Which records belong to an experiment. With it, the tables need neither the data nor torch."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import ClassVar, Self

import yaml
from pydantic import BaseModel, Field

from dgbench.common.errors import UserError
from dgbench.common.files import write_atomically
from dgbench.common.settings import Settings
from dgbench.common.text import command_line, in_runs_dir
from dgbench.experiments.definition import Experiment, Point, expand
from dgbench.experiments.planning import ExpectedRun, Plan, SettingsOf, expected_runs, runs_at_points
from dgbench.reports.records import flat, load_records
from dgbench.runs import identity, migration
from dgbench.runs.folder import RunFolder, read_if_whole
from dgbench.runs.record import FINISHED, RECORD_NAME, DamagedFile, Record, Stored
from dgbench.training.plan import Run

log = logging.getLogger(__name__)

NAME = "experiment.json"
#: In a record, its path is absolute, and would name the author to a reviewer. An experiment's folder has its files.
_OWN_FOLDER = re.compile(rb'"--config-dir=(?:[^"\\]|\\.)*"')

#: Keys in which a record may differ from the experiment's run. Its sources and targets are compared by themselves.
_FREE = ("precision", "eval.oracle", "dataset.path", "target", "holdout", "sources")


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
    #: The command's keys of `train` that bear on results, each with its values as they are written.
    changes: dict[str, list[str]] = {}
    #: The user's own code and YAML files that its runs need, by their places in its folder.
    own_files: list[str] = []
    #: A record with the oracle → that of the same training without it, which is shown until the first is done.
    without_oracle: dict[str, str] = {}
    #: Where it was read from, if the runs are not there, so that the copies of their records stand in.
    folder: Path | None = Field(default=None, exclude=True)
    #: Whether its records were found by their settings, and so may be of either precision.
    is_matched: bool = Field(default=False, exclude=True)

    migrate: ClassVar = staticmethod(migration.experiment)

    @classmethod
    def of(cls, plan: Plan, runs_dir: Path, budget: str, command: str) -> Self:
        def path_of(run: Run) -> str:
            return run.folder.record(run.score_id).relative_to(runs_dir).as_posix()

        trained = plan.runs if plan.experiment.trains else []
        return cls(
            experiment=plan.experiment,
            budget=budget,
            methods=list(dict.fromkeys(run.settings.method.name for run in plan.all_runs)),
            groups=as_groups((point, path_of(run)) for point, runs in trained for run in runs),
            command=command,
            notes=[f"{name} is left out, because its data is absent or incomplete." for name in plan.lacking],
            without_oracle={
                path_of(run): path_of(variant(run, run.settings.precision, oracle=False))
                for run in plan.all_runs
                if run.settings.eval.oracle
            },
        )

    def command_in(self, runs_dir: Path) -> str:
        return command_line(in_runs_dir(shlex.split(self.command), runs_dir))

    def replace_stored(self, runs_dir: Path) -> None:
        path = experiment_folder(runs_dir, self.experiment.name) / self.budget / NAME
        earlier = read_if_whole(Manifest, path)
        if earlier and (dropped := earlier.records() - self.with_stand_ins()):
            log.warning(
                f"The tables in {path.parent} will leave out {len(dropped)} records that they had. "
                f"The runs are kept, and this brings them back: {earlier.command_in(runs_dir)}"
            )
        self.save(path)

    def records(self) -> set[str]:
        return {path for group in self.groups for path in group.records}

    def with_stand_ins(self) -> set[str]:
        """Every record that its tables may show."""
        return self.records() | set(self.without_oracle.values())

    def file_of(self, record: str, runs_dir: Path) -> Path:
        return _copy_of(record, self.folder) if self.folder else runs_dir / record

    def save_with_records(self, runs_dir: Path, folder: Path) -> None:
        """So that the folder alone gives the tables, and says how to train their runs."""
        wanted = self.with_stand_ins()
        copies = {_copy_of(each, folder): runs_dir / each for each in wanted if (runs_dir / each).is_file()}
        for copy, original in copies.items():
            write_atomically(copy, _OWN_FOLDER.sub(b'"--config-dir=."', original.read_bytes()))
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
        if not any((runs_dir / each).is_file() for each in manifest.with_stand_ins()):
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


def is_a_supplement(manifests: Sequence[Manifest], runs_dir: Path) -> bool:
    """Whether they are of a folder that was handed on, which shows exactly its own runs."""
    return bool(manifests) and not (runs_dir / "experiments").is_dir()


def variant(run: Run, precision: str, oracle: bool) -> Run:
    """Another run that fills the same cell."""
    evaluation = run.settings.eval.model_copy(update={"oracle": oracle})
    return replace(run, settings=run.settings.model_copy(update={"precision": precision, "eval": evaluation}))


def _copy_of(record: str, folder: Path) -> Path:
    """Under another name, since a report of all runs would count a second result.json twice."""
    return folder / "records" / f"{'-'.join(Path(record).parts[:-1])}.json"


def experiment_folder(runs_dir: Path, name: str) -> Path:
    """It has a folder for each budget."""
    return runs_dir / "experiments" / re.sub(r"[^\w-]+", "_", name)


@dataclass(frozen=True)
class Match:
    point: Point
    run: ExpectedRun
    #: Relative to `runs_dir`. Without a record, it names no file.
    path: str
    record: Record | None


class Finder:
    """Finds an experiment's records by their settings, among runs that other commands or people have trained."""

    def __init__(self, runs_dir: Path, settings_of: SettingsOf, preferred: Collection[str] = ()) -> None:
        """`preferred` are records that win over others of their settings, which may be of older data."""
        self._settings_of, self._preferred = settings_of, preferred
        self._records: dict[tuple[object, ...], list[tuple[str, Record]]] = defaultdict(list)
        for path in sorted(runs_dir.rglob(RECORD_NAME)):
            for record in load_records([path]):
                kind = record.dataset, record.method, record.seed, *record.sources
                self._records[kind].append((path.relative_to(runs_dir).as_posix(), record))

    def matches(self, experiment: Experiment, budget: str) -> list[Match]:
        """One for each score that the experiment asks for."""
        points = expand(experiment, {"budget": [budget]}) if experiment.trains else []
        planned = runs_at_points(experiment, points, self._settings_of, expected_runs)
        return [self.match(point, run) for point, runs in planned for run in runs]

    def manifest(self, experiment: Experiment, budget: str, command: Sequence[str]) -> Manifest | None:
        """None if it has no record here. `command` reproduces it."""
        matches = self.matches(experiment, budget) if self._records else []
        precisions = [match.record.config["precision"] for match in matches if match.record]
        if not precisions:
            return None
        changes = [] if budget == "paper" else [f"budget={budget}"]
        if mode(precisions) == "bf16":  # so that it trains the fewest finished runs again
            changes.append("precision=bf16")
        return Manifest(
            experiment=experiment,
            budget=budget,
            methods=list(dict.fromkeys(match.run.settings.method.name for match in matches)),
            groups=as_groups((match.point, match.path) for match in matches),
            command=command_line([*command, *changes]),
            is_matched=True,
        )

    def match(self, point: Point, run: ExpectedRun) -> Match:
        settings = run.settings
        candidates = self._records.get((settings.dataset.name, settings.method.name, settings.seed, *run.sources), [])
        if found := [(path, record) for path, record in candidates if _is_of(record, run)]:
            return Match(
                point, run, *min(found, key=lambda pair: _precedence(pair[1], settings, pair[0] in self._preferred))
            )
        folder = RunFolder.of(Path(), settings.dataset.name, settings.method.name, run.id)
        return Match(point, run, folder.record(run.score_id).as_posix(), None)


def _is_of(record: Record, run: ExpectedRun) -> bool:
    if (record.run_id, record.score_id) == (run.id, run.score_id):
        return True
    wanted = flat(run.settings.as_config())
    # A record that is older than a key has its neutral value.
    recorded = flat(record.config)
    implied = wanted | run.settings.neutral_values() | recorded
    return (
        (record.targets == run.targets or not run.targets)
        and record.provenance["code"] == identity.code_version(run.settings)
        and ("adapt" in record.config, "merge" in record.config) == (bool(run.settings.adapt), False)
        and all(_as_json(implied[key]) == value for key, value in wanted.items() if key not in _FREE)
    )


def _as_json(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _precedence(record: Record, settings: Settings, is_preferred: bool) -> tuple[object, ...]:
    """Of several records for one cell: a finished one, the closest to the experiment, the first. Never the best."""
    config = record.config
    departures = config["eval"]["oracle"] != settings.eval.oracle, config["precision"] != settings.precision
    return record.status not in FINISHED, *departures, not is_preferred, record.provenance.get("finished", 0)
