"""What experiments cost and how much of them is done: the list of all, and the dry run of one."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

from dgbench.common.console import duration
from dgbench.common.places import CONFIG_DIR, PUBLISHED_DIR
from dgbench.common.settings import Settings
from dgbench.common.text import as_word, table
from dgbench.config.datasets import DatasetConfigs
from dgbench.config.keys import Keys
from dgbench.data.manage.source import status_of
from dgbench.data.table import IncompleteDataset, MissingDataset
from dgbench.experiments.definition import Experiment, Point, expand, experiment_files, load_experiment
from dgbench.experiments.manifest import experiment_folder, manifests_under
from dgbench.experiments.planning import ExpectedRun, SettingsOf, expected_runs, runs_at_points
from dgbench.models.hub import MissingWeights
from dgbench.reports.records import load_records
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.training.plan import Planner

if TYPE_CHECKING:
    from dgbench.experiments.estimate import Estimates

_HOW_TIMED = (
    "Times are rough. They come from a few small steps of ERM on this device, and from each method's arithmetic "
    "beside ERM's, without the style layers and ConstStyle's refits."
)

#: Written by scripts/render_results.py, since planning every experiment takes too long for a list.
STATE_FILE = PUBLISHED_DIR / "state.csv"

#: A reader notices at once that a dataset is absent.
_SECONDS_PER_DATASET = 0.5


class Forecast:
    """Of one experiment after another. A training that they share is paid for by the first."""

    def __init__(self, settings_of: SettingsOf) -> None:
        self._settings_of = settings_of
        self._planner = Planner()
        #: A dataset, a backbone and its weights → why their runs cannot start.
        self._obstacles: dict[tuple[str, ...], str] = {}
        self._paid_for: set[str] = set()

    def sheet(self, experiment: Experiment, points: Sequence[Point]) -> Sheet:
        notes: list[str] = []
        planned = runs_at_points(experiment, points, self._settings_of, lambda settings: self._runs(settings, notes))
        keys = _telling_keys(points)
        figures: dict[str, list[float]] = defaultdict(lambda: [0.0] * 5)
        for point, runs in planned if experiment.trains else ():
            label = " ".join(f"{key}={as_word(point.keys[key])}" for key in keys if key in point.keys)
            figures[label] = [sum(each) for each in zip(figures[label], self._figures(runs), strict=True)]
        totals = [sum(each[place] for each in figures.values()) for place in range(5)]
        lines = [Line(label, _entries(each)) for label, each in (*figures.items(), ("total", totals))]
        if totals[3]:
            all_runs = [run for _, runs in planned for run in runs]
            notes += [_HOW_TIMED, *self._estimates.advice(all_runs[0], seconds=totals[3])]
            notes.append(f"The image cache takes up to {_size(_cache_bytes(all_runs))} more, in cache_dir.")
        header = ["settings", "scores", "done", "to train", "time", "disk"]
        return Sheet(experiment.name, experiment.title, header, lines, list(dict.fromkeys(notes)))

    def _runs(self, settings: Settings, notes: list[str]) -> list[ExpectedRun]:
        """From the data if it is here, and else from its published sizes."""
        name = settings.dataset.name
        needs = name, settings.backbone.name, settings.backbone.weights
        if needs not in self._obstacles:
            try:
                return [ExpectedRun.of(run) for run in self._planner.runs(settings)]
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
    keys = dict.fromkeys(key for point in points for key in point.keys if key != "draw")
    return [key for key in keys if key == "method" or len({repr(point.keys.get(key)) for point in points}) > 1]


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


def listed_experiments(own_dirs: Sequence[Path], runs_dir: Path, places: Keys) -> str:
    """A line for each. `places` are `data_root` and `cache_dir`."""
    configs = DatasetConfigs(own_dirs)

    @cache
    def is_here(dataset: str) -> bool:
        source = configs.source(dataset, places)
        return not source.published or status_of(source, _SECONDS_PER_DATASET).state in ("found", "present")

    states = {row["experiment"]: row for row in csv.DictReader(STATE_FILE.read_text().splitlines())}
    rows = []
    for name, file in experiment_files(own_dirs).items():
        experiment = load_experiment(name, own_dirs)
        datasets = dict.fromkeys(point.keys.get("dataset", "demo") for point in expand(experiment, {}))
        absent = [dataset for dataset in datasets if not is_here(dataset)]
        state = states.get(name) if file.is_relative_to(CONFIG_DIR) else None
        cost, reproduced = ("-", "-") if experiment.trains else ("no training", "-")
        if state and experiment.trains:
            cost = f"{int(state['trainings']):,} trainings, {state['million_images']} M images"
            reproduced = f"{state['reproduced']} reproduced" if name != "demo" else "-"
        data = f"lacks {', '.join(absent)}" if absent else "data here"
        rows.append((name, cost, data, reproduced, _done_here(name, runs_dir), experiment.title))
    return table(rows, numbers=False)


def _done_here(name: str, runs_dir: Path) -> str:
    shares = []
    for manifest in manifests_under(experiment_folder(runs_dir, name), runs_dir):
        files = [manifest.file_of(path, runs_dir) for path in manifest.records()]
        done = sum(record.status == "done" for record in load_records(filter(Path.is_file, files)))
        shares.append(f"{done} of {len(files)} done ({manifest.budget})")
    return ", ".join(shares)
