"""What a dry run prints: the runs that are needed and done, and the time and disk that the rest will take."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from time import time

from dgbench.console import duration
from dgbench.engine.execute import finished_record
from dgbench.engine.plan import Run, as_jobs
from dgbench.experiments.planning import Plan
from dgbench.reports.layout.sheet import Entry, Line, Sheet


def forecast(plan: Plan, shown: set[str], counted: set[str]) -> Sheet:
    """`counted` holds the ids of the trainings that an earlier line or experiment has paid for, and gains these."""
    named = [
        key
        for key in dict.fromkeys(key for point, _ in plan.runs for key in point.values)
        if key not in (*shown, "draw")
    ]
    figures: dict[str, list[float]] = defaultdict(lambda: [0.0] * 5)
    for point, runs in plan.runs_to_train:
        needed = [run for run in runs if finished_record(run, started=time()) is None]
        training = [job[0] for job in as_jobs(needed) if job[0].id not in counted and not _is_trained(job[0])]
        counted.update(run.id for run in training)
        own = [len(runs), len(runs) - len(needed), len(training), *_cost(training, needed)]
        label = " ".join(f"{key}={point.values[key]}" for key in named if key in point.values)
        figures[label] = [before + figure for before, figure in zip(figures[label], own, strict=True)]
    totals = [sum(each[place] for each in figures.values()) for place in range(5)]
    lines = [Line(label, _entries(each)) for label, each in (*figures.items(), ("total", totals))]
    notes = [str(error) for error in plan.lacking.values()]
    if totals[3]:
        notes.append("Times come from a few steps on this device, and leave out ConstStyle's refits.")
        notes.append(f"The image cache takes up to {_size(_cache_bytes(plan.all_runs))} more, in cache_dir.")
    header = ["settings", "scores", "done", "to train", "time", "disk"]
    return Sheet(plan.experiment.name, plan.experiment.title, header, lines, notes)


def _is_trained(run: Run) -> bool:
    return not run.settings.rerun and run.folder.training.is_file()


def _cost(training: Sequence[Run], scoring: Sequence[Run]) -> tuple[float, float]:
    if not scoring:
        return 0, 0
    from dgbench.engine.estimate import scoring_seconds, stored_bytes, training_seconds

    return sum(map(training_seconds, training)) + sum(map(scoring_seconds, scoring)), sum(map(stored_bytes, training))


def _cache_bytes(runs: Sequence[Run]) -> int:
    sizes = {
        (run.settings.dataset.name, domain.name, run.settings.dataset.size): len(domain.labels)
        for run in runs
        for domain in run.domains(run.sources + run.targets)
        if domain.images.as_array(run.settings.dataset.size) is None
    }
    return sum(3 * prod(size) * count for (*_, size), count in sizes.items())


def _entries(figures: Sequence[float]) -> list[Entry]:
    *counts, seconds, stored = figures
    return [*(Entry(f"{count:,.0f}") for count in counts), Entry(duration(seconds)), Entry(_size(stored))]


def _size(count: float) -> str:
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:.1f} GB"
