"""What to expect of the winner in a new domain, and what labelling some images there would gain."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.fitting.search import Trial
from dgbench.training.assembly import Assembly
from dgbench.training.plan import Run

#: The share of new domains whose score the range is meant to hold.
COVERAGE = 0.9
LABELLED_PER_CLASS = (0, 5, 10, 20)


class Promise(NamedTuple):
    expected: float
    low: float
    high: float
    domains: dict[str, float]
    counts: dict[str, int]


def promise(trials: Sequence[Trial], merit: Callable[[float], float], in_percent: bool) -> Promise:
    """The best of many noisy scores is too high. So a domain scores the candidate that the other domains choose."""
    chosen = {}
    for name in trials[0].scores:
        elsewhere = [fmean(score for other, score in each.scores.items() if other != name) for each in trials]
        chosen[name] = trials[max(reversed(range(len(trials))), key=lambda place: merit(elsewhere[place]))].largest
    domains = {name: trial.scores[name] for name, trial in chosen.items()}
    counts = {name: trial.counts[name] for name, trial in chosen.items()}
    scores = np.array([*domains.values()])
    low, high = (_range_in_percent if in_percent else _range_of_errors)(scores, np.array([*counts.values()]))
    expected = float(scores.mean())
    return Promise(expected, min(low, expected), max(high, expected), domains, counts)


def _range_in_percent(scores: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """On the arcsine scale, where luck moves 99% as far as 70%. On log-odds, a perfect domain would swamp the rest."""
    angles = _next_value(np.arcsin(np.sqrt(scores / 100)), 1 / (4 * counts))
    low, high = np.sin(angles.clip(0, math.pi / 2)) ** 2
    return 100 * float(low), 100 * float(high)


def _range_of_errors(errors: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    low, high = np.exp(_next_value(np.log(errors.clip(min=np.finfo(np.float32).tiny)), 1 / counts))
    return float(low), float(high)


def _next_value(values: np.ndarray, sampling_variances: np.ndarray) -> np.ndarray:
    """Student's interval for one more draw. Domains that happen to agree still differ by the luck of their samples."""
    deviation = math.sqrt(max(values.var(ddof=1), sampling_variances.mean()) * (1 + 1 / len(values)))
    return np.array(stats.t.interval(COVERAGE, len(values) - 1, values.mean(), deviation))


def labelling_curve(runs: Sequence[Run], strengths: Sequence[float]) -> dict[int, float]:
    """Images per class that are labelled in a held-out domain, and added as a source → the score on its others.

    `runs` are a solved probe's, each with the strength that it chose.
    """
    curves = []
    for run, strength in zip(runs, strengths, strict=True):
        assembly = Assembly(run)
        solver, target, metric = assembly.solver, assembly.target, run.settings.eval.metric
        assert solver is not None
        for place in np.unique(target.domains):
            own = target.take(target.domains == place)
            turns = _turns(own, len(run.classes))
            groups = own.column("groups")
            scored = own.take((turns < 0) & ~np.isin(groups, groups[(turns >= 0) & (groups != 0)]))
            curve = {}
            for count in LABELLED_PER_CLASS:
                if len(scored) and (count == 0 or (turns == count - 1).sum() >= len(np.unique(own.labels)) / 2):
                    head = solver.solved(strength, _joined(solver.train, own.take((turns >= 0) & (turns < count))))
                    if (score := run.task.metrics(solver.answers(head, scored), scored, [metric])[metric]) is not None:
                        curve[count] = score
            curves.append(curve)
    curves = [curve for curve in curves if len(curve) > 1]
    return {
        count: fmean(each[count] for each in curves)
        for count in LABELLED_PER_CLASS
        if curves and all(count in each for each in curves)
    }  # type: ignore[misc]


def _turns(images: ImageSet, classes: int) -> Indices:
    """Each image's place in the order in which its class is labelled; -1 for those that are kept to be scored.

    Groups are labelled one after another, as people would, and half of each class is kept.
    """
    random, groups = np.random.RandomState(0), images.column("groups")
    members = np.unique(np.where(groups == 0, -1 - np.arange(len(images)), groups), return_inverse=True)[1]
    order = np.argsort(random.permutation(members.max() + 1)[members], kind="stable")
    turns = np.full(len(images), -1)
    for label in range(classes):
        own = order[images.labels[order] == label]
        first = own[: min(max(LABELLED_PER_CLASS), len(own) // 2)]
        turns[first] = np.arange(len(first))
    return turns


def _joined(sources: ImageSet, added: ImageSet) -> ImageSet:
    return replace(
        sources,
        members=[*sources.members, *added.members],
        pixels=[*sources.pixels, *added.pixels],
        domains=np.concatenate([sources.domains, added.domains + len(sources.members)]),
        rows=np.concatenate([sources.rows, added.rows]),
        labels=np.concatenate([sources.labels, added.labels]),
    )
