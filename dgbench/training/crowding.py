"""Lets PyTorch's idle threads sleep while other programs want the cores.

Between two operations they spin, which is the fastest way to wait on a quiet machine. On a busy one, a thread spins
away its turn while the one that it waits for has none. `OMP_WAIT_POLICY` settles that once, before torch is imported.
But GNU's OpenMP also stops spinning whenever the process has more of its threads than cores, and that can be arranged
at any time. The work is divided as before, so no result changes.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import torch

_TASKS = Path("/proc/self/task")
_SECONDS_TO_LOOK = 0.2
_LONGEST_SLEEPING_SECONDS = 10.0
#: Seconds in a second that the threads together may wait for a core, on a machine that still counts as quiet.
_QUIET = 0.4
#: Enough numbers for PyTorch to fill them in parallel.
_PARALLEL_SIZE = 1 << 17


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    """Does nothing on one thread, outside Linux, or if the user has said how threads wait."""
    is_settled = "OMP_WAIT_POLICY" in os.environ or "GOMP_SPINCOUNT" in os.environ
    ended, watcher = Event(), None
    if torch.get_num_threads() > 1 and _TASKS.is_dir() and not is_settled:
        watcher = Thread(target=_watch, args=(ended, torch.get_num_threads()), daemon=True)
        watcher.start()
    try:
        yield
    finally:
        ended.set()
        if watcher:
            watcher.join()


def _watch(ended: Event, threads: int) -> None:
    """It looks only while the threads spin, since being woken also counts as waiting."""
    teams = math.ceil(((os.cpu_count() or threads) + 1 - threads) / (threads - 1))
    seconds = _SECONDS_TO_LOOK
    while not ended.is_set():
        before = _seconds_waited()
        ended.wait(_SECONDS_TO_LOOK)
        if _seconds_waited() - before < _QUIET * _SECONDS_TO_LOOK:
            seconds = _SECONDS_TO_LOOK
            continue
        seconds = min(3 * seconds, _LONGEST_SLEEPING_SECONDS)
        leaders = [Thread(target=_keep_an_idle_team, args=(ended, seconds), daemon=True) for _ in range(teams)]
        for leader in leaders:
            leader.start()
        for leader in leaders:
            leader.join()


def _keep_an_idle_team(ended: Event, seconds: float) -> None:
    """A thread's first parallel operation gives it a team of OpenMP's threads, which lives as long as it does."""
    torch.empty(_PARALLEL_SIZE, device="cpu").fill_(1)
    ended.wait(seconds)


def _seconds_waited() -> float:
    """By all of this process's threads, while they were ready to run but had no core."""
    nanoseconds = 0
    for task in _TASKS.iterdir():
        with suppress(OSError):  # it has ended, or the kernel does not count
            nanoseconds += int((task / "schedstat").read_text().split()[1])
    return nanoseconds / 1e9
