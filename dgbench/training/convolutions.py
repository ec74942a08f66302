"""Decides where Winograd's convolution is used. Whether it gains depends on the CPU, so `auto` times it once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from time import thread_time

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.files import locked
from dgbench.common.hashing import hash_value, remembered
from dgbench.models.winograd import convolve, use_winograd
from dgbench.runs.provenance import processor
from dgbench.training.device import Runtime

Convolution = Callable[[Tensor, Tensor], Tensor]

#: Channels → the side of the map that is timed. Each is the same amount of work.
_TIMED_SIDES = {64: 28, 128: 14, 256: 7}
_IMAGES_PER_THREAD = 16
_ROUNDS = 4
#: Winograd's must take at most this share of the direct one's time. Near a tie, the exacter one is better.
_MARGIN = 0.9


def choose_convolutions(model: nn.Module, runtime: Runtime, cache_dir: Path) -> None:
    wanted = runtime.speed.winograd
    if runtime.device.type != "cpu" or wanted is False:
        return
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
    question = hash_value(["faster convolution", channels, machine])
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
