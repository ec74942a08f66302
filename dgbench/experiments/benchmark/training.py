"""Workloads that train: some steps in dgbench's way or the conventional one, and a whole epoch with its refit."""

from collections import deque
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from dgbench.common.settings import Settings, SpeedSettings
from dgbench.data.cache import cores
from dgbench.data.images import Indices
from dgbench.experiments.benchmark.contest import Round, Workload, seconds_of
from dgbench.experiments.benchmark.conventional import ConventionalTrainer, load_batches
from dgbench.methods import Method
from dgbench.style import ConstStyle, suspended
from dgbench.training.assembly import Assembly
from dgbench.training.plan import plan_runs
from dgbench.training.trainer import Trainer

UNTUNED = SpeedSettings(keep_memory=False, winograd=False, cudnn_autotune=True)
#: Compiling, recording a CUDA graph and growing the heap take a few steps.
_STEPS_TO_SETTLE = 6


def steps(settings: Settings, count: int, also_unstyled: bool = False) -> Workload:
    """With `also_unstyled`, each step is paired with one without the style layers, which is ERM's."""
    assembly, method = prepared(settings)
    trainer = Trainer(method, assembly.sources, assembly.task, settings.seed, settings.eval.metric)
    trainer.method.train()
    device, random = assembly.runtime.device, np.random.default_rng(0)

    def train_on(order: list[Indices]) -> float:
        return seconds_of(lambda: _train(trainer, order, random), device)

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
    trainer = Trainer(method, assembly.sources, assembly.task, settings.seed, settings.eval.metric)
    layers = [each for each in method.modules() if isinstance(each, ConstStyle)]
    device, random = assembly.runtime.device, np.random.default_rng(0)

    def one_round(seed: int) -> Round:
        order = assembly.sources.epoch_order(method, random)
        trainer.begin_epoch(0)
        training = seconds_of(lambda: _train(trainer, order, random), device)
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
    (run,) = plan_runs(settings)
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


def _train(trainer: Trainer, order: list[Indices], random: np.random.Generator) -> None:
    for batch in trainer.sources.batches(order, random):
        trainer.step(batch)


def _private_bytes() -> float:
    """Without mapped files, which the system can drop. NaN except on Linux."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.is_file() else []
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon")), np.nan)
