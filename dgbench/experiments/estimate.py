"""What a run will cost: ERM's step is timed on random images, and a method's arithmetic is counted beside ERM's."""

from dataclasses import replace
from functools import cache
from math import prod
from time import perf_counter
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from dgbench.common.settings import MethodSettings
from dgbench.experiments.planning import ExpectedRun
from dgbench.methods import Batch, Method
from dgbench.training.building import Blueprint, placed, teacher_of
from dgbench.training.device import Runtime, choose_runtime
from dgbench.training.optimisers import RecipeOptimisers
from dgbench.training.tracking.progress import SCORING_COST, precision_advice
from dgbench.training.trainer import training_step

#: A CPU's speed hardly depends on the batch beyond this, and a whole batch would take it seconds and gigabytes.
_MAX_PIXELS_ON_A_CPU = 4 * 224 * 224
#: Only the last is timed, since the first ones also pay for new memory.
_STEPS_TO_SETTLE = 4
_KEPT_COPIES = 2
_ERM = MethodSettings(name="erm", import_path="erm")


class _Size(NamedTuple):
    #: Multiplications and additions of a step, per image.
    operations: float
    state_bytes: int


class Estimates:
    """It times each network once, and counts each method on it once."""

    def __init__(self) -> None:
        self._timed: dict[str, tuple[float, int]] = {}
        self._counted: dict[tuple[str, str], _Size | None] = {}

    def training_seconds(self, run: ExpectedRun) -> float:
        seconds, _ = self._of_erm(run)
        if run.settings.is_probe:  # each domain's features are computed once, and its runs hold each out in turn
            return sum(run.sizes[name]["all"] for name in run.targets or run.sources) * seconds
        own, plain = self._size(run), self._size(_as_erm(run))
        times_erm = 1.0
        if plain and plain.operations:
            teacher = teacher_of(run.settings)
            of_teacher = _forward_operations(teacher.model, *teacher.published.image_size) if teacher else 0
            times_erm = ((own or plain).operations + of_teacher) / plain.operations
        scored = run.count("val") + (run.count("test") if run.settings.eval.oracle else 0)
        return (run.trained_images * times_erm + run.clock.validations * SCORING_COST * scored) * seconds

    def scoring_seconds(self, run: ExpectedRun) -> float:
        if run.settings.is_probe:
            return 0.0
        return _KEPT_COPIES * SCORING_COST * (run.count("val") + run.count("test")) * self._of_erm(run)[0]

    def stored_bytes(self, run: ExpectedRun) -> int:
        if run.settings.is_probe:
            return 0
        own = self._size(run)
        return _KEPT_COPIES * (own.state_bytes if own else self._of_erm(run)[1])

    def advice(self, run: ExpectedRun, seconds: float) -> list[str]:
        runtime = choose_runtime(run.settings.device, run.settings.precision, run.settings.speed)
        return precision_advice(runtime.precision, runtime.has_fast_bf16(), seconds)

    def _of_erm(self, run: ExpectedRun) -> tuple[float, int]:
        """Seconds per training image, and bytes of state."""
        if _network(run) not in self._timed:
            settings, size = run.settings, run.batch_size
            runtime = choose_runtime(settings.device, settings.precision, settings.speed)
            if runtime.device.type == "cpu":
                size = max(2, min(size, _MAX_PIXELS_ON_A_CPU // prod(settings.dataset.size)))
            method, optimisers, batch = _ready_to_step(_as_erm(run), runtime, size)
            for _ in range(_STEPS_TO_SETTLE):
                started = perf_counter()
                float(training_step(method, optimisers, batch))
            self._timed[_network(run)] = (perf_counter() - started) / size, _state_bytes(method)
        return self._timed[_network(run)]

    def _size(self, run: ExpectedRun) -> _Size | None:
        """Counted on PyTorch's `meta` device, which has shapes but no values. None for code that needs values."""
        key = run.settings.method.name, _network(run)
        if key not in self._counted:
            meta = torch.device("meta")
            try:
                with meta:
                    method, optimisers, batch = _ready_to_step(run, Runtime(meta), run.batch_size)
                with FlopCounterMode(display=False) as counter:
                    training_step(method, optimisers, batch)
                self._counted[key] = _Size(counter.get_total_flops() / run.batch_size, _state_bytes(method))
            except (RuntimeError, TypeError):
                self._counted[key] = None
        return self._counted[key]


@cache
def _forward_operations(model: str, height: int, width: int) -> int:
    import timm

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        timm.create_model(model)(torch.empty(1, 3, height, width))
    return counter.get_total_flops()


def _network(run: ExpectedRun) -> str:
    """What a step's cost mostly depends on, beside the method."""
    settings = run.settings
    network = (settings.backbone.name, settings.backbone.head, settings.train.lora_rank)
    return repr((*network, settings.dataset.size, settings.precision, settings.budget))


def _as_erm(run: ExpectedRun) -> ExpectedRun:
    return replace(run, settings=run.settings.model_copy(update={"method": _ERM}))


def _ready_to_step(run: ExpectedRun, runtime: Runtime, batch_size: int) -> tuple[Method, RecipeOptimisers, Batch]:
    """In its last epoch, when every part of the method is at work. It has no teacher, who would have to be fetched."""
    settings = run.settings.model_copy(update={"train": run.settings.train.model_copy(update={"teacher": "none"})})
    method = Blueprint(settings, run.classes, run.sources).method(run.clock.epochs, run.clock.steps, training=True)
    method = placed(method, runtime, run.settings.cache_dir).train()
    for part in method.parts:
        part.begin_epoch(run.clock.epochs - 1)
    numbers = torch.arange(batch_size, device=runtime.device)
    images = torch.randn(batch_size, *run.settings.dataset.size, 3, device=runtime.device).permute(0, 3, 1, 2)
    labels = {
        "class": numbers % len(run.classes),
        "row": images.new_zeros(batch_size, len(run.classes)),
        "mask": numbers.new_zeros(batch_size, *run.settings.dataset.size),
    }
    batch = Batch(images, labels[method.context.task.label_kind], numbers % len(run.sources))
    return method, RecipeOptimisers(method, run.settings.train, runtime), batch


def _state_bytes(method: Method) -> int:
    return sum(each.nbytes for each in method.state_dict().values())
