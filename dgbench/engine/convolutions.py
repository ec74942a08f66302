"""Decides where Winograd's convolution is used. Whether it gains depends on the CPU, so `auto` times it once."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.engine.device import Runtime
from dgbench.files import locked
from dgbench.hashing import hash_value, remembered
from dgbench.models.winograd import convolve, use_winograd
from dgbench.runs.provenance import processor

Convolution = Callable[[Tensor, Tensor], Tensor]

#: Channels → the side of the map that is timed. Each is the same amount of work.
_TIMED_SIDES = {64: 28, 128: 14, 256: 7}
_IMAGES_PER_THREAD = 16
_ROUNDS = 3


def choose_convolutions(model: nn.Module, runtime: Runtime, cache_dir: Path) -> None:
    wanted = runtime.speed.winograd
    if runtime.device.type != "cpu" or wanted is False:
        return
    use_winograd(model, gains=partial(winograd_gains, cache_dir=cache_dir) if wanted == "auto" else None)


def winograd_gains(channels: int, cache_dir: Path) -> bool:
    """The answer is kept, so that runs on this machine round alike, and a resumed one ends as an unbroken one."""
    timed = max(each for each in _TIMED_SIDES if each <= channels)
    return _kept_answer(timed, torch.get_num_threads(), cache_dir)


@cache
def _kept_answer(channels: int, threads: int, cache_dir: Path) -> bool:
    machine = [processor(), torch.backends.cpu.get_cpu_capability(), threads, str(torch.__version__)]
    question = hash_value(["fastest convolution", channels, machine])
    with locked(cache_dir / "convolutions.lock", "timing the convolutions"):
        return remembered(cache_dir, question, partial(_fastest, channels, threads)) == "winograd"


@cache
def _fastest(channels: int, threads: int) -> str:
    ways: dict[str, Convolution] = {"direct": partial(F.conv2d, padding=1), "winograd": convolve}
    best = dict.fromkeys(ways, float("inf"))
    for _ in range(_ROUNDS):
        for name, way in ways.items():
            best[name] = min(best[name], _seconds(way, channels, threads))
    return min(best, key=best.__getitem__)


@torch.inference_mode(False)
@torch.enable_grad()
def _seconds(convolution: Convolution, channels: int, threads: int) -> float:
    """Forward and backward. Nothing random is drawn, since this may happen in the middle of a run."""
    side = _TIMED_SIDES[channels]
    maps = torch.ones(_IMAGES_PER_THREAD * threads, channels, side, side).to(memory_format=torch.channels_last)
    weight = torch.ones(channels, channels, 3, 3).to(memory_format=torch.channels_last)
    inputs = [maps.requires_grad_(), weight.requires_grad_()]
    started = perf_counter()
    torch.autograd.grad(convolution(*inputs), inputs, maps.detach())
    return perf_counter() - started
