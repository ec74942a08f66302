"""Workloads of one part alone: the style layers, ConstStyle's refit, and a command's start."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from dgbench.experiments.benchmark.contest import Round, Workload, seconds_of
from dgbench.style.mixture import fit_mixture
from dgbench.training.cpu import keep_freed_memory

Shape = tuple[int, int, int, int]


def resnet18_maps(batch: int, side: int) -> list[Shape]:
    """The maps at its six positions."""
    stages = ((64, 2), (64, 4), (64, 4), (128, 8), (256, 16), (512, 32))
    return [(batch, channels, side // stride, side // stride) for channels, stride in stages]


def doubled(p: float) -> Callable[[Tensor], Tensor]:
    """The least that a layer can do: read the map once, and write another."""
    return lambda x: x * 2


def layers(
    kind: Callable[..., Callable[[Tensor], Tensor]],
    shapes: Sequence[Shape],
    device: torch.device,
    channels_last: bool = True,
    keep_memory: bool = False,
) -> Workload:
    """Forward and backward through a layer that always fires, once for each shape."""
    if keep_memory:
        keep_freed_memory()
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    maps = [torch.empty(shape, device=device, memory_format=layout).normal_().requires_grad_() for shape in shapes]
    layer = kind(p=1.0)
    if isinstance(layer, torch.nn.Module):
        layer.to(device)
    passes = 1 if device.type == "cpu" else 20

    def work() -> None:
        for x in maps * passes:
            torch.autograd.grad(layer(x), x, x.detach())

    return lambda _: {"seconds": seconds_of(work, device) / passes}


def style_vectors(count: int, size: int) -> np.ndarray:
    """Like real ones, they are positive, skewed and strongly correlated, and their domains overlap."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(count, 24)) + random.normal(size=(3, 24))[random.integers(3, size=count)]
    noise = random.normal(size=(count, size)) * random.lognormal(-1.6, 0.3, (count, 1))
    return np.logaddexp(0, factors @ random.normal(size=(24, size)) / 4 + noise)


def refit(solver: str, count: int, size: int, device: torch.device, keep_memory: bool) -> Workload:
    if keep_memory:
        keep_freed_memory()
    vectors = style_vectors(count, size)
    fit = partial(fit_mixture, clusters=4, solver=solver, device=device)
    fit(vectors[:100, :8], seed=0)  # for its imports

    def one_round(seed: int) -> Round:
        started = perf_counter()
        found = fit(vectors, seed=seed)
        return {
            "seconds": perf_counter() - started,
            "iterations": found.iterations,
            "variance": float(np.trace(found.covariances.mean(0))),
        }

    return one_round


def python_command(arguments: Sequence[str], status: int = 0) -> Workload:
    """From the start of a Python process to its end, with that exit status."""

    def run(*flags: str) -> str:
        ended = subprocess.run(
            [sys.executable, *flags, *arguments], capture_output=True, text=True, env=os.environ | {"NO_COLOR": "1"}
        )
        if ended.returncode != status:
            raise RuntimeError(f"exit status {ended.returncode}: {ended.stderr.strip().splitlines()[-1:]}")
        return ended.stderr

    run()  # which trains, if it names a run
    imports_torch = bool(re.search(r"\| +torch$", run("-X", "importtime"), re.MULTILINE))
    return lambda _: {"seconds": seconds_of(run, torch.device("cpu")), "imports_torch": imports_torch}
