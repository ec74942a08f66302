"""What a dry run prints: the runs that are needed and done, and the time and disk that the rest will take."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

from dgbench.common.console import duration
from dgbench.common.settings import Settings
from dgbench.data.loaded import LoadedDataset
from dgbench.data.table import IncompleteDataset, MissingDataset
from dgbench.experiments.definition import Experiment
from dgbench.experiments.expansion import Point
from dgbench.experiments.expected import ExpectedRun, expected_runs
from dgbench.experiments.planning import runs_at_points
from dgbench.models.hub import MissingWeights
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.training.plan import plan_runs

if TYPE_CHECKING:
    from dgbench.experiments.estimate import Estimates

_HOW_TIMED = (
    "Times are rough. They come from a few small steps of ERM on this device, and from each method's arithmetic "
    "beside ERM's, without the style layers and ConstStyle's refits."
)


class Forecast:
    """Of one experiment after another. A training that they share is paid for by the first."""

    def __init__(self, settings_of: Callable[[list[str]], Settings]) -> None:
        self._settings_of = settings_of
        self._datasets: dict[str, LoadedDataset] = {}
        #: A dataset, a backbone and its weights → why their runs cannot start.
        self._obstacles: dict[tuple[str, ...], str] = {}
        self._paid_for: set[str] = set()

    def sheet(self, experiment: Experiment, points: Sequence[Point]) -> Sheet:
        notes: list[str] = []
        planned = runs_at_points(experiment, points, self._settings_of, lambda settings: self._runs(settings, notes))
        keys = _telling_keys(points)
        figures: dict[str, list[float]] = defaultdict(lambda: [0.0] * 5)
        for point, runs in planned if experiment.trains else ():
            label = " ".join(f"{key}={point.values[key]}" for key in keys if key in point.values)
            figures[label] = [sum(each) for each in zip(figures[label], self._figures(runs), strict=True)]
        totals = [sum(each[place] for each in figures.values()) for place in range(5)]
        lines = [Line(label, _entries(each)) for label, each in (*figures.items(), ("total", totals))]
        if totals[3]:
            cache = _size(_cache_bytes([run for _, runs in planned for run in runs]))
            notes += [_HOW_TIMED, f"The image cache takes up to {cache} more, in cache_dir."]
        header = ["settings", "scores", "done", "to train", "time", "disk"]
        return Sheet(experiment.name, experiment.title, header, lines, list(dict.fromkeys(notes)))

    def _runs(self, settings: Settings, notes: list[str]) -> list[ExpectedRun]:
        """From the data if it is here, and else from its published sizes."""
        name = settings.dataset.name
        needs = name, settings.backbone.name, settings.backbone.weights
        if needs not in self._obstacles:
            try:
                return [ExpectedRun.of(run) for run in plan_runs(settings, self._datasets)]
            except (MissingDataset, IncompleteDataset, MissingWeights) as error:
                self._obstacles[needs] = str(error)
        runs = expected_runs(settings)
        if runs and all(run.count("train") for run in runs):
            notes.append(f"The runs on {name} cannot start yet, and are costed from its published sizes.")
        else:
            notes.append(f"The runs on {name} cannot start yet, and their time is unknown until they can.")
        notes.append(self._obstacles[needs])
        return runs

    def _figures(self, runs: Sequence[ExpectedRun]) -> list[float]:
        to_score = [run for run in runs if not run.is_scored]
        to_train = {run.id: run for run in to_score if not run.is_trained and run.id not in self._paid_for}
        self._paid_for.update(to_train)
        return [len(runs), len(runs) - len(to_score), len(to_train), *self._cost(list(to_train.values()), to_score)]

    def _cost(self, to_train: Sequence[ExpectedRun], to_score: Sequence[ExpectedRun]) -> tuple[float, float]:
        """Seconds and bytes."""
        training = sum(self._estimates.training_seconds(run) for run in to_train if run.count("train"))
        scoring = sum(self._estimates.scoring_seconds(run) for run in to_score)
        return training + scoring, sum(self._estimates.stored_bytes(run) for run in to_train)

    @cached_property
    def _estimates(self) -> "Estimates":
        from dgbench.experiments.estimate import Estimates  # it imports torch, which finished runs do not need

        return Estimates()


def _telling_keys(points: Sequence[Point]) -> list[str]:
    """The method, and what else tells the lines apart. The draws of a random search share a line."""
    keys = dict.fromkeys(key for point in points for key in point.values if key != "draw")
    return [key for key in keys if key == "method" or len({point.values.get(key) for point in points}) > 1]


def _cache_bytes(runs: Sequence[ExpectedRun]) -> int:
    images = {
        (run.settings.dataset.name, domain, run.settings.dataset.size): sizes["all"]
        for run in runs
        for domain, sizes in run.sizes.items()
    }
    return sum(3 * prod(size) * count for (*_, size), count in images.items())


def _entries(figures: Sequence[float]) -> list[Entry]:
    *counts, seconds, stored = figures
    return [*(Entry(f"{count:,.0f}") for count in counts), Entry(duration(seconds)), Entry(_size(stored))]


def _size(count: float) -> str:
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:.1f} GB"
