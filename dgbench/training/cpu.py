"""Gets the most out of a CPU: memory that is kept, threads that share their cores, and the faster convolution."""

import ctypes
import math
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from threading import Event, Thread
from time import thread_time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.files import locked
from dgbench.common.hashing import hash_value, remembered
from dgbench.models.winograd import convolve, use_winograd
from dgbench.runs.provenance import processor

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_NEVER = -1
_HUGE_PAGE_BYTES = 6 << 30


@cache
def keep_freed_memory() -> None:
    """For the rest of the process. Does nothing without glibc, or if the user has tuned its allocator.

    glibc hands every large tensor back to the system when it is freed, and the next step pays a page fault for each
    4 KB of it again.
    """
    tuned = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "") or "MALLOC_MMAP_MAX_" in os.environ
    if platform.libc_ver()[0] == "glibc" and not tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, _NEVER)
        # NumPy asks Linux for 2 MB pages under a large array. This one is never touched, so it takes no memory, and
        # once it is freed, tensors get its addresses.
        with suppress(MemoryError):
            np.empty(_HUGE_PAGE_BYTES, np.uint8)


_TASKS = Path("/proc/self/task")
_SECONDS_TO_LOOK = 0.2
_LONGEST_SLEEPING_SECONDS = 10.0
#: Seconds in a second that the threads together may wait for a core, on a machine that still counts as quiet.
_QUIET = 0.4
#: Enough numbers for PyTorch to fill them in parallel.
_PARALLEL_SIZE = 1 << 17


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    """Lets PyTorch's idle threads sleep while other programs want the cores. No result changes.

    Between two operations they spin, which is the fastest way to wait on a quiet machine. On a busy one, a thread spins
    away its turn while the one that it waits for has none. `OMP_WAIT_POLICY` settles that once, before torch is
    imported. But GNU's OpenMP also stops spinning whenever the process has more of its threads than cores, and that can
    be arranged at any time. Nothing is done on one thread, outside Linux, or if the user has said how threads wait.
    """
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


Convolution = Callable[[Tensor, Tensor], Tensor]

#: Channels → the side of the map that is timed. On a smaller one, transforming the kernels would hide the gain.
_TIMED_SIDES = {64: 28, 128: 14, 256: 14}
_IMAGES_PER_THREAD = 16
_ROUNDS = 4
#: Winograd's must take at most this share of the direct one's time. Near a tie, the exacter one is better.
_MARGIN = 0.9


def choose_convolutions(model: nn.Module, wanted: bool | str, cache_dir: Path) -> None:
    """Whether Winograd's convolution gains depends on the CPU, so `auto` times it once."""
    if wanted:
        use_winograd(model, gains=partial(winograd_gains, cache_dir=cache_dir) if wanted == "auto" else None)


def winograd_gains(channels: int, cache_dir: Path) -> bool:
    """The answer is kept, so that runs on this machine round alike, and a resumed one ends as an unbroken one."""
    timed = max(each for each in _TIMED_SIDES if each <= channels)
    threads = torch.get_num_threads()
    # Beside other work, two threads wait for each other at each of Winograd's many small steps. That passing
    # state must not be kept for good, and one thread tells as much as two.
    return _kept_answer(timed, 1 if threads <= 2 else threads, cache_dir)


@cache
def _kept_answer(channels: int, threads: int, cache_dir: Path) -> bool:
    machine = [processor(), torch.backends.cpu.get_cpu_capability(), threads, str(torch.__version__)]
    question = hash_value(["faster convolution", channels, _TIMED_SIDES[channels], machine])
    with locked(cache_dir / "convolutions.lock", "timing the convolutions"):
        return remembered(cache_dir, question, partial(_fastest, channels, threads)) == "winograd"


@cache
def _fastest(channels: int, threads: int) -> str:
    ways: dict[str, Convolution] = {"direct": partial(F.conv2d, padding=1), "winograd": convolve}
    best = dict.fromkeys(ways, float("inf"))
    with _thread_count(threads):
        for _ in range(_ROUNDS):
            for name, way in ways.items():
                best[name] = min(best[name], _seconds(way, channels, threads))
    return "winograd" if best["winograd"] <= _MARGIN * best["direct"] else "direct"


@contextmanager
def _thread_count(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@torch.inference_mode(False)
@torch.enable_grad()
def _seconds(convolution: Convolution, channels: int, threads: int) -> float:
    """Of CPU time, forward and backward. Nothing random is drawn, since this may happen in the middle of a run."""
    side = _TIMED_SIDES[channels]
    maps = torch.ones(_IMAGES_PER_THREAD * threads, channels, side, side).to(memory_format=torch.channels_last)
    weight = torch.ones(channels, channels, 3, 3).to(memory_format=torch.channels_last)
    inputs = [maps.requires_grad_(), weight.requires_grad_()]
    started = thread_time()
    torch.autograd.grad(convolution(*inputs), inputs, maps.detach())
    return thread_time() - started
