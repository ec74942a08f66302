"""What `fit` may try, and how long each is expected to take on this machine."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
import yaml

from dgbench.common.errors import UserError
from dgbench.common.places import CONFIG_DIR
from dgbench.common.settings import Positive, Section, Settings
from dgbench.common.validation import validated
from dgbench.data.decoder import UnreadableImage
from dgbench.data.table import Domain
from dgbench.tasks.base import LabelKind
from dgbench.training.device import Runtime

#: A network reaches about these shares of the speed of one large product of matrices.
_EFFICIENCY = {"probe": 0.75, "training": 0.5}
#: In seconds on a CPU of 100 GFLOPS: what a pass costs beside its arithmetic, and the solver's share for an image.
_PER_PASS, _PER_SOLVED_IMAGE = 0.0001, 0.001
#: Likewise: to check and to score a run, to build a frozen backbone, and to export a model.
_PER_RUN, _TO_BUILD, _TO_SHIP = 1.0, 8.0, {"small": 12.0, "large": 45.0}


class Pretraining(Section):
    data: str
    terms: str
    source: str
    #: Whether its makers limit what it may be used for.
    restricted: bool


class Candidate(Section):
    name: str
    keys: dict[str, Any]
    gflops: Positive
    weights: str | None = None
    core: bool = False
    label_kinds: list[LabelKind] = ["class", "row"]


class Catalogue(Section):
    """configs/fit.yaml, or a user's file of that name."""

    candidates: list[Candidate]
    weights: dict[str, Pretraining] = {}

    @classmethod
    def load(cls, config_dirs: Sequence[Path], label_kind: LabelKind) -> "Catalogue":
        """With the candidates that suit such labels."""
        file = next(each / "fit.yaml" for each in (*reversed(config_dirs), CONFIG_DIR) if (each / "fit.yaml").is_file())
        whole = validated(cls, yaml.safe_load(file.read_bytes()), "fit")
        if not (suited := [each for each in whole.candidates if label_kind in each.label_kinds]):
            raise UserError(f"No candidate in {file} has {label_kind} among its label_kinds. Add one.")
        return whole.model_copy(update={"candidates": suited})

    def pretraining(self, candidate: Candidate) -> Pretraining | None:
        return self.weights.get(candidate.weights or "")


class Costs:
    """Rough seconds. They start from a timed product of matrices, and then follow what the candidates really took."""

    def __init__(self, runtime: Runtime, domains: Sequence[Domain]) -> None:
        self._gflops = _gflops(runtime)
        self._on_the_host = (
            (100 / _gflops(Runtime(torch.device("cpu")))) ** 0.5
            if runtime.device.type != "cpu"
            else (100 / self._gflops) ** 0.5
        )
        self._to_decode = _seconds_to_decode(domains)
        #: For probes, and for what trains a whole network.
        self._slowness = {True: 1.0, False: 1.0}

    def of(
        self, candidate: Candidate, settings: Settings, images: int, runs: int, done: Sequence[tuple[Settings, int]]
    ) -> float:
        """Of so many runs, all but one without a domain. `done` are settings that have met so many images already."""
        new = images - max((count for other, count in done if _features(other) == _features(settings)), default=0)
        is_decoded = any(
            other.dataset.size == settings.dataset.size
            and other.dataset.resample == settings.dataset.resample
            and count == images
            for other, count in done
        )
        seconds = runs * _PER_RUN * self._on_the_host + (not is_decoded) * images * self._to_decode
        gflops = candidate.gflops * _growth(candidate, settings)
        if settings.is_probe:
            seconds += runs * images * _PER_SOLVED_IMAGE * self._on_the_host * (not settings.train.zero_shot)
            if new > 0:
                seconds += _TO_BUILD * self._on_the_host + new * gflops / (self._gflops * _EFFICIENCY["probe"])
        else:
            train, seen = settings.train, max(1, runs - 1) * images
            per_epoch = runs * train.steps_per_epoch * train.batch_size or seen
            passes = 3 * (train.epochs or 1) * per_epoch + (1 + train.probe_first) * seen
            seconds += passes * (gflops / (self._gflops * _EFFICIENCY["training"]) + _PER_PASS * self._on_the_host)
        return seconds * self._slowness[settings.is_probe]

    def to_ship(self, candidate: Candidate) -> float:
        return _TO_SHIP["large" if candidate.gflops > 2 else "small"] * self._on_the_host * max(1, self._slowness[True])

    def learn(self, settings: Settings, expected: float, taken: float) -> None:
        """What was finished before takes no time, and tells nothing."""
        if expected > 20 and taken > 0.5 * expected:
            self._slowness[settings.is_probe] *= taken / expected


def _features(settings: Settings) -> object:
    return settings.is_probe and (settings.backbone, settings.dataset.size, settings.dataset.resample)


def _growth(candidate: Candidate, settings: Settings) -> float:
    """The command may have given another size."""
    return prod(settings.dataset.size) / candidate.keys.get("dataset.image_size", 224) ** 2


def _gflops(runtime: Runtime) -> float:
    left, right = torch.ones(2, 1024, 1024, device=runtime.device)
    best = float("inf")
    for _ in range(5):
        started = perf_counter()
        with runtime.autocast():
            float((left @ right)[0, 0])  # which waits for the device
        best = min(best, perf_counter() - started)
    return 2 * 1024**3 / 1e9 / best


def _seconds_to_decode(domains: Sequence[Domain]) -> float:
    """For one image, since a photograph takes a hundred times as long as a digit."""
    sample = [(each.images, len(each.images) * place // 3) for each in domains[:5] for place in range(3)]
    started = perf_counter()
    for images, index in sample:
        with suppress(UnreadableImage):  # the first run names it
            images.open(index).resize((224, 224))
    return (perf_counter() - started) / len(sample)
