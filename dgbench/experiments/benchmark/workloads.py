"""What the benchmark times: the style layers, ConstStyle's refit, a command's start, and training."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dgbench.common.settings import Settings, SpeedSettings
from dgbench.config.keys import Keys
from dgbench.data.cache import cores
from dgbench.data.images import Indices
from dgbench.experiments.benchmark.contest import Round, Workload, seconds_of
from dgbench.experiments.benchmark.conventional import ConventionalTrainer, load_batches
from dgbench.methods import Method
from dgbench.style import ConstStyle, suspended
from dgbench.style.mixture import fit_mixture
from dgbench.training.assembly import Assembly
from dgbench.training.cpu import keep_freed_memory
from dgbench.training.plan import Planner
from dgbench.training.trainer import Trainer

_DOMAINS = ("first", "second", "third", "unseen")
_CLASSES = 7

Shape = tuple[int, int, int, int]

UNTUNED = SpeedSettings(keep_memory=False, winograd=False, cudnn_autotune=True)
#: Compiling, recording a CUDA graph and growing the heap take a few steps.
_STEPS_TO_SETTLE = 6


def write_images(folder: Path, per_domain: int, side: int) -> Path:
    """A <domain>/<class>/<image> tree of JPEG files, with smooth blotches and some grain."""
    random = np.random.default_rng(0)
    for domain in _DOMAINS:
        for number in range(per_domain if domain != _DOMAINS[-1] else 2 * _CLASSES):
            blotches = Image.fromarray(random.integers(0, 240, (6, 6, 3), np.uint8)).resize((side, side))
            pixels = np.asarray(blotches).clip(max=239) + random.integers(0, 16, (side, side, 3), np.uint8)
            path = folder / domain / f"class{number % _CLASSES}" / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    return folder


def keys_for(images: Path, device: torch.device) -> Keys:
    """To train on what `write_images` wrote. All that comes of it is put beside that."""
    return {
        "dataset": "folder",
        "dataset.path": str(images),
        "cache_dir": str(images.with_name("cache")),
        "runs_dir": str(images.with_name("runs")),
        "target": _DOMAINS[-1],
        "backbone.weights": "none",
        "device": str(device),
    }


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


def steps(settings: Settings, count: int, also_unstyled: bool = False) -> Workload:
    """With `also_unstyled`, each step is paired with one without the style layers, which is ERM's."""
    assembly, method = prepared(settings)
    trainer = Trainer(method, assembly.sources, assembly.scorer)
    trainer.method.train()
    device, random = assembly.runtime.device, np.random.default_rng(0)

    def train_on(order: list[Indices]) -> float:
        return seconds_of(lambda: train(trainer, order, random), device)

    def only_load(order: list[Indices]) -> None:
        for _ in trainer.sources.batches(order, random):
            pass

    train_on(batch_order(assembly, method, _STEPS_TO_SETTLE))

    def one_round(seed: int) -> Round:
        order = batch_order(assembly, method, count)
        torch.manual_seed(seed)
        measured: Round = {"seconds": 0, "unstyled_seconds": 0, "images": sum(map(len, order))}
        ways = deque(["seconds", "unstyled_seconds"] if also_unstyled else ["seconds"])
        ways.rotate(seed)  # the first step finds the caches cold, so the two take turns at it
        # A device must not be made to wait after every step.
        turns = [[each] for each in order] if also_unstyled and device.type == "cpu" else [order]
        for some in turns:
            for way in ways:
                with nullcontext() if way == "seconds" else suspended(method):
                    measured[way] += train_on(some)
            ways.rotate()
        return measured | {"data_seconds": seconds_of(lambda: only_load(order), device)}

    return one_round


def conventional_steps(settings: Settings, count: int, rounds: int) -> Workload:
    assembly, method = prepared(settings.model_copy(update={"speed": UNTUNED}))
    device = assembly.runtime.device
    trainer = ConventionalTrainer(method, settings, device)
    # Longer than is needed, so that the workers are as busy in the last round as in the others.
    order = batch_order(assembly, method, count * (rounds + 1) + 2 * cores())
    batches = load_batches(assembly.sources.train, [each.tolist() for each in order], settings, device)

    def one_round(seed: int) -> Round:
        torch.manual_seed(seed)
        seconds = seconds_of(lambda: [trainer.step(*batch) for batch in islice(batches, count)], device)
        return {"seconds": seconds, "images": count * len(order[0])}

    return one_round


def epoch_and_refit(settings: Settings) -> Workload:
    assembly, method = prepared(settings)
    trainer = Trainer(method, assembly.sources, assembly.scorer)
    layers = [each for each in method.modules() if isinstance(each, ConstStyle)]
    device, random = assembly.runtime.device, np.random.default_rng(0)

    def one_round(seed: int) -> Round:
        order = assembly.sources.epoch_order(method, random)
        trainer.begin_epoch(0)
        training = seconds_of(lambda: train(trainer, order, random), device)
        stored = sum(layer.store.rows.nbytes for layer in layers)
        fitting = seconds_of(lambda: trainer.end_epoch(0), device)
        return {
            "seconds": training,
            "refit_seconds": fitting,
            "images": sum(map(len, order)),
            "style_bytes": stored,
            "private_bytes": _private_bytes(),
        }

    return one_round


def prepared(settings: Settings) -> tuple[Assembly, Method]:
    """With ConstStyle in its costliest state: both restyling and collecting."""
    (run,) = Planner().runs(settings)
    assembly = Assembly(run)
    method = assembly.method(training=True)
    for layer in method.modules():
        if isinstance(layer, ConstStyle):
            layer.set_unified(np.full(2 * layer.channels, 0.5), 0.01 * np.eye(2 * layer.channels))
    return assembly, method


def batch_order(assembly: Assembly, method: Method, count: int) -> list[Indices]:
    random, order = np.random.default_rng(0), list[Indices]()
    while len(order) < count:
        order += assembly.sources.epoch_order(method, random)
    return order[:count]


def train(trainer: Trainer, order: list[Indices], random: np.random.Generator) -> None:
    for batch in trainer.sources.batches(order, random):
        trainer.step(batch)


def _private_bytes() -> float:
    """Without mapped files, which the system can drop. NaN except on Linux."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.is_file() else []
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon")), np.nan)
