"""Finds an experiment's records by their settings, among runs that other commands or other people have trained."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgbench.common.settings import Settings
from dgbench.common.text import command_line
from dgbench.experiments.definition import Experiment
from dgbench.experiments.expansion import Point, expand
from dgbench.experiments.expected import ExpectedRun, expected_runs
from dgbench.experiments.manifest import Manifest, as_groups
from dgbench.experiments.planning import runs_at_points
from dgbench.reports.records import flat, load_records
from dgbench.runs import identity
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import RECORD_NAME, Record

#: Keys in which a record may differ from the experiment's run. Its sources and targets are compared by themselves.
_FREE = ("precision", "eval.oracle", "dataset.path", "target", "holdout", "sources")


@dataclass(frozen=True)
class Match:
    point: Point
    run: ExpectedRun
    #: Relative to `runs_dir`. Without a record, it names no file.
    path: str
    record: Record | None


class Finder:
    def __init__(self, runs_dir: Path, settings_of: Callable[[list[str]], Settings]) -> None:
        self._runs_dir, self._settings_of = runs_dir, settings_of
        self._records: dict[tuple[object, ...], list[tuple[str, Record]]] = defaultdict(list)
        for path in sorted(runs_dir.rglob(RECORD_NAME)):
            for record in load_records([path]):
                kind = record.dataset, record.method, record.seed, *record.sources
                self._records[kind].append((path.relative_to(runs_dir).as_posix(), record))

    def matches(self, experiment: Experiment, budget: str) -> list[Match]:
        """One for each score that the experiment asks for."""
        points = expand(experiment, {"budget": [budget]}) if experiment.trains else []
        planned = runs_at_points(experiment, points, self._settings_of, expected_runs)
        return [self._match(point, run) for point, runs in planned for run in runs]

    def manifest(self, experiment: Experiment, budget: str, command: Sequence[str]) -> Manifest | None:
        """None if it has no record here. `command` reproduces it."""
        matches = self.matches(experiment, budget) if self._records else []
        precisions = {match.record.config["precision"] for match in matches if match.record}
        if not precisions:
            return None
        changes = [] if budget == "paper" else [f"budget={budget}"]
        if precisions == {"bf16"}:  # or it would train the finished runs again
            changes.append("precision=bf16")
        return Manifest(
            experiment=experiment,
            budget=budget,
            methods=list(dict.fromkeys(match.run.settings.method.name for match in matches)),
            groups=as_groups((match.point, match.path) for match in matches),
            command=command_line([*command, *changes]),
            is_matched=True,
        )

    def _match(self, point: Point, run: ExpectedRun) -> Match:
        settings = run.settings
        candidates = self._records.get((settings.dataset.name, settings.method.name, settings.seed, *run.sources), [])
        if found := [(path, record) for path, record in candidates if _is_of(record, run)]:
            return Match(point, run, *min(found, key=lambda pair: _precedence(pair[1], settings)))
        folder = RunFolder.of(Path(), settings.dataset.name, settings.method.name, run.id)
        return Match(point, run, folder.record(run.score_id).as_posix(), None)


def _is_of(record: Record, run: ExpectedRun) -> bool:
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


def _precedence(record: Record, settings: Settings) -> tuple[object, ...]:
    """Of several records for one cell: a finished one, the closest to the experiment, the first. Never the best."""
    config = record.config
    departures = config["eval"]["oracle"] != settings.eval.oracle, config["precision"] != settings.precision
    return record.status not in ("done", "diverged"), *departures, record.provenance.get("finished", 0)
