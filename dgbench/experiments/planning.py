"""An experiment's runs: on the data at hand, or as far as they can be known without it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from time import time
from typing import Self, TypeVar

from dgbench.common.errors import UserError
from dgbench.common.settings import About, DatasetSettings, Settings
from dgbench.config.keys import Keys, swept_keys
from dgbench.data.loaded import split_sizes
from dgbench.data.names import match_names
from dgbench.data.table import IncompleteDataset, MissingDataset
from dgbench.experiments.definition import Experiment, Point
from dgbench.runs import identity
from dgbench.training.execute import finished_record
from dgbench.training.plan import Planner, Run, partitions
from dgbench.training.schedule import Clock

#: `train`, `val`, `test` and `all` → images.
Sizes = Mapping[str, int]

#: The head is too small a part of a network for this guess to show in a cost.
_CLASSES_IF_UNKNOWN = 100

#: As `Composer.settings`.
SettingsOf = Callable[[Keys, Sequence[str]], Settings]


@dataclass(frozen=True)
class ExpectedRun:
    """Enough to count a run, to cost it, and to recognise its record."""

    settings: Settings
    sources: list[str]
    targets: list[str]
    #: Of each source and target.
    sizes: Mapping[str, Sizes]
    classes: list[str]
    #: Equal for the runs that share a training. Without the data, these two name no folder.
    id: str
    score_id: str
    is_trained: bool = False
    is_scored: bool = False

    @classmethod
    def of(cls, run: Run) -> Self:
        sizes = {domain.name: split_sizes(domain) for domain in run.domains(run.sources + run.targets)}
        is_trained = not run.settings.rerun and run.folder.training.is_file()
        is_scored = finished_record(run, started=time()) is not None
        return cls(
            run.settings, run.sources, run.targets, sizes, run.classes, run.id, run.score_id, is_trained, is_scored
        )

    def count(self, split: str) -> int:
        return sum(self.sizes[name][split] for name in (self.targets if split == "test" else self.sources))

    @property
    def batch_size(self) -> int:
        train = self.settings.train
        if train.batch_per_domain:
            return train.batch_per_domain * len(self.sources)
        return min(train.batch_size, max(2, self.count("train")))

    @property
    def clock(self) -> Clock:
        train = self.settings.train
        one_pass = max(1, int(self.count("train") * train.data_share) // self.batch_size)
        return Clock.of(train, lambda _: train.steps_per_epoch or one_pass)

    @property
    def trained_images(self) -> int:
        """Over all its steps, without any gain from `train.patience`."""
        return self.clock.steps * self.batch_size


def expected_runs(settings: Settings) -> list[ExpectedRun]:
    """From the sizes in the dataset's YAML file. There are none if that does not name its domains."""
    dataset, about = settings.dataset, settings.dataset.about or About()
    known = list(about.counts or dataset.layout.get("domains", ()))
    if not known:
        return []
    if len(known) == 1:  # it always trains, as CIFAR's clean images do, and only the data names the targets
        held_out: Sequence[tuple[list[str], list[str]]] = [(known, [])]
    else:
        held_out = partitions(settings, match_names(dataset.domains or known, known, "dataset.domains"), [])
    sizes = {name: _sizes(about.counts.get(name, {}), dataset) for name in known}  # type: ignore[arg-type]
    classes = [str(number) for number in range(about.classes or _CLASSES_IF_UNKNOWN)]
    runs = []
    for sources, targets in held_out:
        trained, scored = (dict.fromkeys(names, dataset.name) for names in (sources, targets))
        run_id = identity.run_id(settings, trained, settings.backbone.weights, scored if settings.eval.oracle else {})
        own_sizes = {name: sizes[name] for name in sources + targets}
        score_id = identity.score_id(settings, scored, known)
        runs.append(ExpectedRun(settings, sources, targets, own_sizes, classes, run_id, score_id))
    return runs


def _sizes(published: Sizes, dataset: DatasetSettings) -> Sizes:
    """What is not published follows from the rest: a tenth validates, and a domain is scored whole."""
    whole = published.get("all", published.get("train", 0) + published.get("test", 0))
    test = published.get("test", whole)
    rest = whole - test or whole
    if dataset.protocol == "domainbed":
        sizes = {"train": whole - whole // 5, "val": whole // 5, "test": whole - whole // 5}
    elif published.get("train"):
        sizes = {"train": published["train"], "val": published.get("val", test), "test": test}
    else:
        sizes = {"train": rest - rest // 10, "val": rest // 10, "test": test}
    sizes = {split: min(size, dataset.limit or size) for split, size in sizes.items()}
    return sizes | {"all": min(whole, sum(sizes.values()))}


AnyRun = TypeVar("AnyRun", Run, ExpectedRun)


@dataclass
class Plan:
    experiment: Experiment
    runs: list[tuple[Point, list[Run]]] = field(default_factory=list)
    #: Dataset → why it cannot be read.
    lacking: dict[str, UserError] = field(default_factory=dict)

    @property
    def all_runs(self) -> list[Run]:
        return list({(run.id, run.score_id): run for _, runs in self.runs for run in runs}.values())


def plan_experiment(experiment: Experiment, points: Sequence[Point], settings_of: SettingsOf, planner: Planner) -> Plan:
    plan = Plan(experiment)

    def runs_of(settings: Settings) -> list[Run]:
        if settings.dataset.name not in plan.lacking:
            try:
                return planner.runs(settings)
            except (MissingDataset, IncompleteDataset) as error:
                plan.lacking[settings.dataset.name] = error
        return []

    plan.runs = runs_at_points(experiment, points, settings_of, runs_of)
    return plan


def runs_at_points(
    experiment: Experiment,
    points: Sequence[Point],
    settings_of: SettingsOf,
    runs_of: Callable[[Settings], list[AnyRun]],
) -> list[tuple[Point, list[AnyRun]]]:
    """Under every seed, and with those that a choice among trials needs. A point without runs is left out."""
    planned, swept = [], swept_keys([point.keys for point in points])
    for point in points:
        settings, runs = settings_of(point.keys, swept), []
        for seed in experiment.seeds:  # of all settings, only those that are drawn depend on it
            seeded = settings_of(point.keys | {"seed": seed}, swept) if settings.draw else settings.with_keys(seed=seed)
            runs += runs_of(seeded)
        if point.searched and experiment.choose_by == "source_holdout":
            runs += [inner for run in runs for each in _without_each_source(run) for inner in runs_of(each)]
        if runs:
            planned.append((point, runs))
    return planned


def _without_each_source(run: Run | ExpectedRun) -> Iterator[Settings]:
    if len(run.sources) < 2:
        raise UserError("choose_by: source_holdout needs two source domains. Use source_val.")
    for left_out in run.sources:
        others = tuple(name for name in run.sources if name != left_out)
        yield run.settings.with_keys(target=(left_out,), sources=others, holdout=1)
