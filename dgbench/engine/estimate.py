"""What a run will cost, from two steps on random images. Nothing is decoded."""

from math import prod
from time import perf_counter

import torch

from dgbench.engine.assembly import new_method
from dgbench.engine.device import choose_runtime
from dgbench.engine.plan import Run
from dgbench.engine.train.optimisers import RecipeOptimisers
from dgbench.engine.train.trainer import training_step
from dgbench.methods import Batch
from dgbench.runs.clock import Clock
from dgbench.tracking.pace import SCORING_COST

#: A CPU's speed hardly depends on the batch beyond this, and a whole batch could take it a minute.
_MAX_PIXELS_ON_A_CPU = 12 * 224 * 224
_KEPT_COPIES = 2

#: Seconds per training image and bytes of state, by what they mostly depend on.
_measured: dict[tuple[object, ...], tuple[float, int]] = {}


def training_seconds(run: Run) -> float:
    """Without any gain from `train.patience`."""
    if run.settings.is_probe:  # each domain's features are computed once, and its runs hold each out in turn
        return sum(len(domain.labels) for domain in run.domains(run.targets or run.sources)) * _measure(run)[0]
    clock = _clock(run)
    scored = _count(run, "val") + (_count(run, "test") if run.settings.eval.oracle else 0)
    return (clock.steps * _batch_size(run) + clock.validations * SCORING_COST * scored) * _measure(run)[0]


def scoring_seconds(run: Run) -> float:
    if run.settings.is_probe:
        return 0.0
    return _KEPT_COPIES * SCORING_COST * (_count(run, "val") + _count(run, "test")) * _measure(run)[0]


def stored_bytes(run: Run) -> int:
    return 0 if run.settings.is_probe else _KEPT_COPIES * _measure(run)[1]


def _batch_size(run: Run) -> int:
    train = run.settings.train
    if train.batch_per_domain:
        return train.batch_per_domain * len(run.sources)
    return min(train.batch_size, max(2, _count(run, "train")))


def _clock(run: Run) -> Clock:
    train = run.settings.train
    one_pass = max(1, int(_count(run, "train") * train.data_share) // _batch_size(run))
    return Clock.of(train, lambda _: train.steps_per_epoch or one_pass)


def _count(run: Run, split: str) -> int:
    return sum(len(getattr(domain, split)) for domain in run.domains(run.targets if split == "test" else run.sources))


def _measure(run: Run) -> tuple[float, int]:
    settings = run.settings
    network = (settings.backbone.name, settings.backbone.head, settings.train.lora_rank)
    key = (settings.method.name, *network, settings.dataset.size, settings.precision, settings.budget)
    if key not in _measured:
        runtime, size = choose_runtime(settings.device, settings.precision, settings.speed), _batch_size(run)
        if runtime.device.type == "cpu":
            size = max(2, min(size, _MAX_PIXELS_ON_A_CPU // prod(settings.dataset.size)))
        clock = _clock(run)
        method = new_method(run, runtime, clock, training=True).train()
        optimisers, numbers = (
            RecipeOptimisers(method, settings.train, runtime),
            torch.arange(size, device=runtime.device),
        )
        images = torch.randn(size, *settings.dataset.size, 3, device=runtime.device).permute(0, 3, 1, 2)
        batch = Batch(images, numbers % len(run.classes), numbers % len(run.sources))
        for part in method.parts:
            part.begin_epoch(clock.epochs - 1)
        for _ in range(2):  # the first also pays for warming up
            started = perf_counter()
            float(training_step(method, optimisers, batch))
        _measured[key] = (perf_counter() - started) / size, sum(each.nbytes for each in method.state_dict().values())
    return _measured[key]
