"""The runs of an experiment, on the data at hand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from dgbench.common.errors import UserError
from dgbench.common.settings import Settings
from dgbench.data.loaded import LoadedDataset
from dgbench.data.table import IncompleteDataset, MissingDataset
from dgbench.experiments.definition import Experiment
from dgbench.experiments.expansion import Point
from dgbench.experiments.expected import ExpectedRun
from dgbench.experiments.manifest import Manifest, as_groups
from dgbench.reports.records import as_text
from dgbench.swept import swept_arguments
from dgbench.training.plan import Run, plan_runs

AnyRun = TypeVar("AnyRun", Run, ExpectedRun)


@dataclass
class Plan:
    experiment: Experiment
    runs: list[tuple[Point, list[Run]]] = field(default_factory=list)
    #: Dataset → why it cannot be read.
    lacking: dict[str, UserError] = field(default_factory=dict)

    @property
    def all_runs(self) -> list[Run]:
        return distinct([run for _, runs in self.runs for run in runs])

    @property
    def runs_to_train(self) -> list[tuple[Point, list[Run]]]:
        return self.runs if self.experiment.trains else []

    def manifest(self, runs_dir: Path, budget: str, command: str) -> Manifest:
        return Manifest(
            experiment=self.experiment,
            budget=budget,
            methods=list(dict.fromkeys(run.settings.method.name for run in self.all_runs)),
            groups=as_groups(
                (point, _record_path(run, runs_dir)) for point, runs in self.runs_to_train for run in runs
            ),
            command=command,
            notes=[f"{name} is left out, because its data is absent or incomplete." for name in self.lacking],
            without_oracle={
                _record_path(run, runs_dir): _record_path(_without_oracle(run), runs_dir)
                for run in self.all_runs
                if run.settings.eval.oracle
            },
        )


def plan_experiment(
    experiment: Experiment,
    points: Sequence[Point],
    settings_of: Callable[[list[str]], Settings],
    datasets: dict[str, LoadedDataset],
) -> Plan:
    plan = Plan(experiment)

    def runs_of(settings: Settings) -> list[Run]:
        if settings.dataset.name not in plan.lacking:
            try:
                return plan_runs(settings, datasets)
            except (MissingDataset, IncompleteDataset) as error:
                plan.lacking[settings.dataset.name] = error
        return []

    plan.runs = runs_at_points(experiment, points, settings_of, runs_of)
    return plan


def runs_at_points(
    experiment: Experiment,
    points: Sequence[Point],
    settings_of: Callable[[list[str]], Settings],
    runs_of: Callable[[Settings], list[AnyRun]],
) -> list[tuple[Point, list[AnyRun]]]:
    """Under every seed, and with those that a choice among trials needs. A point without runs is left out."""

    def seeded(point: Point, settings: Settings, seed: int) -> Settings:
        if not settings.draw:
            return _changed(settings, seed=seed)
        # What is drawn depends on the seed.
        return settings_of([*point.overrides, f"seed={seed}"]).model_copy(update={"swept": settings.swept})

    planned = []
    for point, swept in zip(points, swept_arguments([point.overrides for point in points]), strict=True):
        settings = settings_of(point.overrides).model_copy(update={"swept": swept})
        runs = [run for seed in experiment.seeds for run in runs_of(seeded(point, settings, seed))]
        if point.searched and experiment.choose_by == "source_holdout":
            runs += [inner for run in runs for each in _without_each_source(run) for inner in runs_of(each)]
        if runs:
            planned.append((point, runs))
    return planned


def distinct(runs: Sequence[Run]) -> list[Run]:
    return list({(run.id, run.score_id): run for run in runs}.values())


def _record_path(run: Run, runs_dir: Path) -> str:
    return run.folder.record(run.score_id).relative_to(runs_dir).as_posix()


def _without_oracle(run: Run) -> Run:
    evaluation = run.settings.eval.model_copy(update={"oracle": False})
    return replace(run, settings=run.settings.model_copy(update={"eval": evaluation}))


def _without_each_source(run: Run | ExpectedRun) -> Iterator[Settings]:
    if len(run.sources) < 2:
        raise UserError("choose_by: source_holdout needs two source domains. Use source_val.")
    for left_out in run.sources:
        others = tuple(name for name in run.sources if name != left_out)
        yield _changed(run.settings, target=(left_out,), sources=others, holdout=1)


def _changed(settings: Settings, **values: object) -> Settings:
    kept = [each for each in settings.overrides if each.partition("=")[0] not in values]
    overrides = (*kept, *(f"{key}={as_text(value)}" for key, value in values.items()))
    return settings.model_copy(update={**values, "overrides": overrides})
