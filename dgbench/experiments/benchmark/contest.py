"""Times several ways of doing one thing, in turns, so that a machine's changing load falls on all alike."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from time import perf_counter

import numpy as np
import torch

from dgbench.common.console import counting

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
