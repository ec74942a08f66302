"""Times several ways of doing one thing, in turns, so that a machine's changing load falls on all alike."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from time import perf_counter
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel
from rich.table import Table
from rich.text import Text

from dgbench.common.console import counting
from dgbench.runs.record import Stored

log = logging.getLogger(__name__)

#: What one round measured: `seconds`, and whatever else the workload counts.
Round = dict[str, float]
#: Given a seed, does a round's work.
Workload = Callable[[int], Round]
#: Builds a workload in a new process, so it must pickle.
Contender = Callable[[], Workload]

_workload: Workload


@dataclass
class Contest:
    rounds: dict[str, list[Round]] = field(default_factory=dict)
    #: Contender → why it gave up.
    failures: dict[str, str] = field(default_factory=dict)

    def series(self, contender: str, key: str = "seconds") -> np.ndarray:
        """NaN for one that gave up."""
        return np.array([each[key] for each in self.rounds.get(contender, [{key: np.nan}])])


def hold_contest(name: str, contenders: Mapping[str, Contender], rounds: int, warm_up: bool = True) -> Contest:
    """Each contender has a process of its own, since the allocator's settings and state are a process's."""
    contest = Contest({contender: [] for contender in contenders})
    # Round 0 warms up, and is not kept.
    numbers = range(0 if warm_up else 1, rounds + 1)
    with ExitStack() as cleanup, counting(f"Timing {name}", len(contenders) * len(numbers)) as advance:
        processes = {each: cleanup.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for each in contenders}
        for number in numbers:
            order = list(contest.rounds)
            if number % 2 == 0:
                order.reverse()
            for contender in order:
                try:
                    if number == numbers[0]:
                        processes[contender].submit(_set_up, contenders[contender]).result()
                    measured = processes[contender].submit(_run, number).result()
                except Exception as error:  # such as a lack of memory, or an untried option; the others go on
                    contest.failures[contender] = f"{type(error).__name__}: {error}".partition("\n")[0]
                    log.error("%s, %s: %s", name, contender, contest.failures[contender])
                    del contest.rounds[contender]
                else:
                    if number > 0:
                        contest.rounds[contender].append(measured)
                advance(1)
    return contest


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """Including all that `work` leaves queued on the device."""

    def now() -> float:
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return perf_counter()

    started = now()
    work()
    return now() - started


def _set_up(contender: Contender) -> None:
    global _workload
    logging.getLogger("dgbench").setLevel(logging.ERROR)
    _workload = contender()


def _run(seed: int) -> Round:
    return _workload(seed)


class Spread(BaseModel):
    """Over the rounds."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self | None:
        known = np.isfinite(values).all()
        return cls(median=np.median(values), low=values.min(), high=values.max()) if known else None


class Figure(BaseModel):
    case: str
    what: str
    unit: str
    value: Spread | None
    #: Taken round by round.
    ratio: Spread | None = None
    #: What the ratio says, such as "as fast as conventional".
    meaning: str = ""


class Benchmark(Stored):
    options: dict[str, Any]
    hardware: dict[str, Any]
    software: dict[str, Any]
    figures: list[Figure]
    contests: dict[str, Contest]


def as_table(figures: Sequence[Figure]) -> Table:
    table = Table("Case", "What", "Median", "Ratio (least to most)", box=None)
    for place, figure in enumerate(figures):
        value = f"{_number(figure.value.median)} {figure.unit}" if figure.value else "not measured"
        ratio = figure.ratio
        comparison = f"{ratio.median:.2f}× ({ratio.low:.2f}-{ratio.high:.2f}) {figure.meaning}" if ratio else ""
        case = "" if place and figures[place - 1].case == figure.case else figure.case
        table.add_row(*map(Text, (case, figure.what, value, comparison)))
    return table


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
