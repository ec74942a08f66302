"""The benchmark's cases: who competes in each, and which figures come of it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from dgbench import style
from dgbench.common.settings import Settings
from dgbench.common.text import as_word
from dgbench.config.composer import Composer
from dgbench.config.keys import Keys
from dgbench.experiments.benchmark import workloads
from dgbench.experiments.benchmark.contest import Contender, Contest, Figure, Spread, Workload, hold_contest
from dgbench.experiments.benchmark.workloads import keys_for, write_images
from dgbench.style import textbook
from dgbench.training.cpu import winograd_gains
from dgbench.training.device import Runtime

BASELINE = "conventional"
OURS = "dgbench"
#: ConstStyle's PACS recipe refits three layers after each 25 epochs of about 6,000 images.
_REFITS_PER_IMAGE = 3 / (25 * 6000)
_DIGITS = {"recipe": "conststyle_digit5_released", "method": "conststyle", "train.lr": 0.001}


@dataclass(frozen=True)
class Sizes:
    side: int = 224
    layer_batch: int = 64
    wide_channels: int = 2048
    vectors: tuple[int, int] = (6000, 256)
    #: Steps in a round on a CPU.
    resnet_steps: int = 2
    digit_steps: int = 30
    #: Per source domain, in the smaller of two sets.
    scaling_images: int = 750


SIZES = {"full": Sizes(), "smoke": Sizes(64, 4, 64, (200, 8), 1, 1, 28)}


@dataclass
class Suite:
    runtime: Runtime
    sizes: Sizes
    rounds: int
    #: For generated images and all that is made of them.
    folder: Path
    contests: dict[str, Contest] = field(default_factory=dict)

    def layers(self) -> Iterator[Figure]:
        shapes = workloads.resnet18_maps(self.sizes.layer_batch, self.sizes.side)
        for name in ("DSU", "CSU"):
            yield from self._layer(f"{name} at ResNet-18's six positions", name, shapes)

    def wide(self) -> Iterator[Figure]:
        shape = (self.sizes.layer_batch, self.sizes.wide_channels, 16, 8)
        yield from self._layer(f"CSU on {'×'.join(map(str, shape))}", "CSU", [shape])

    def refit(self) -> Iterator[Figure]:
        case, contest = self._refit_contest
        yield from _times(case, contest)
        for key, unit in (("iterations", "iterations"), ("variance", "total variance")):
            ours, theirs = contest.series(OURS, key), contest.series(BASELINE, key)
            yield _figure(case, f"{OURS}'s fit", ours, unit, ours / theirs, "scikit-learn's")

    def pacs(self) -> Iterator[Figure]:
        side = self.sizes.side
        images = write_images(self.folder / "large", 70, side + 3)  # PACS's files are 227 pixels wide
        for method in ("CSU", "ConstStyle"):
            case = f"ResNet-18 with {method}, {side} px, batch 32"
            keys = {"recipe": "conststyle_pacs", "dataset.image_size": side, "method": method.lower()}
            contenders = self._trainers(images, keys, self.sizes.resnet_steps)
            contenders[OURS] = partial(contenders[OURS], also_unstyled=True)
            contest = self._hold(case, contenders)

            seconds = {name: contest.series(name) / contest.series(name, "images") for name in contenders}
            if method == "ConstStyle":
                _, refits = self._refit_contest
                for name in contenders:
                    seconds[name] += refits.series(BASELINE if name == BASELINE else OURS).mean() * _REFITS_PER_IMAGE
            for name, each in seconds.items():
                yield _figure(case, name, 1 / each, "images/s", seconds[BASELINE] / each if name != BASELINE else None)
            erm = contest.series(OURS, "unstyled_seconds") / contest.series(OURS, "images")
            yield _figure(case, f"{OURS}'s ERM", 1 / erm, "images/s", seconds[OURS] / erm, f"as fast as its {method}")
            yield _data_share(case, contest, OURS)

    def digits(self) -> Iterator[Figure]:
        case, images = "Digit CNN with ConstStyle, batch 64", write_images(self.folder / "small", 250, 32)
        contenders = self._trainers(images, _DIGITS, self.sizes.digit_steps)
        contest = self._hold(case, contenders)
        for name in contenders:
            ratio = contest.series(BASELINE) / contest.series(name) if name != BASELINE else None
            yield _figure(case, name, contest.series(name, "images") / contest.series(name), "images/s", ratio)
        yield _data_share(case, contest, OURS)

    def startup(self) -> Iterator[Figure]:
        images = write_images(self.folder / "few", 28, 32)
        keys = {"budget": "smoke", "method": "erm", **keys_for(images, self.runtime.device), "recipe": "demo"}
        train = ["-m", "dgbench.train", *_words(keys)]
        contenders: dict[str, Contender] = {
            "import torch": partial(workloads.python_command, ["-c", "import torch"]),
            "--help": partial(workloads.python_command, ["-m", "dgbench.train", "--help"]),
            "a config error": partial(workloads.python_command, [*train, "train.lr=-1"], status=2),
            "a finished run": partial(workloads.python_command, train),
        }
        contest = self._hold("Start-up", contenders, warm_up=False)
        for name in contenders:
            unit = "s, with torch" if contest.series(name, "imports_torch").any() else "s, without torch"
            ratio = contest.series(name) / contest.series("import torch") if name != "import torch" else None
            yield _figure("Start-up", name, contest.series(name), unit, ratio, "the time to import torch")

    def scaling(self) -> Iterator[Figure]:
        case, count = "Ten times the training set", self.sizes.scaling_images
        images = write_images(self.folder / "many", 10 * count, 32)
        shares = {"a tenth": 0.1, "all": 1.0}
        contenders = {
            name: partial(workloads.epoch_and_refit, self._settings(images, _DIGITS | {"train.data_share": share}))
            for name, share in shares.items()
        }
        contest = self._hold(case, contenders, min(self.rounds, 3), warm_up=False)
        for what, key, unit, scale in (
            ("training images", "images", "images", 1),
            ("an epoch", "seconds", "s", 1),
            ("a refit", "refit_seconds", "s", 1),
            ("ConstStyle's store", "style_bytes", "MB", 1e6),
            ("private memory", "private_bytes", "MB", 1e6),
        ):
            whole = contest.series("all", key)
            yield _figure(case, what, whole / scale, unit, whole / contest.series("a tenth", key), "that of a tenth")

    def _layer(self, case: str, name: str, shapes: list[workloads.Shape]) -> Iterator[Figure]:
        workload = partial(workloads.layers, shapes=shapes, device=self.runtime.device)
        contenders: dict[str, Contender] = {
            BASELINE: partial(workload, getattr(textbook, name), channels_last=False),
            f"{BASELINE}, channels-last": partial(workload, getattr(textbook, name)),
            f"{OURS}'s layer alone": partial(workload, getattr(style, name)),
            OURS: partial(workload, getattr(style, name), keep_memory=True),
            "x * 2, as the limit": partial(workload, workloads.doubled, keep_memory=True),
        }
        return _times(case, self._hold(case, contenders))

    @cached_property
    def _refit_contest(self) -> tuple[str, Contest]:
        (count, size), device = self.sizes.vectors, self.runtime.device
        case = f"ConstStyle's refit, {count:,}×{size}, 4 clusters"
        contenders = {
            BASELINE: partial(workloads.refit, "sklearn", count, size, device, keep_memory=False),
            OURS: partial(workloads.refit, "torch", count, size, device, keep_memory=True),
        }
        return case, self._hold(case, contenders, warm_up=False)

    def _trainers(self, images: Path, keys: Keys, cpu_steps: int) -> dict[str, Callable[..., Workload]]:
        """The conventional way, dgbench's default, and its options for this device."""
        count = cpu_steps if self.runtime.device.type == "cpu" else 25 * cpu_steps
        ways: list[Keys] = [{}]
        if self.runtime.device.type == "cpu":
            ways.append({"speed.winograd": not winograd_gains(256, self.folder / "cache")})
        if self.runtime.has_fast_bf16():
            ways.append({"precision": "bf16"})
        if self.runtime.device.type == "cuda":
            ways.append({"speed": "gpu", "precision": "bf16"})
        trainers: dict[str, Callable[..., Workload]] = {
            BASELINE: partial(workloads.conventional_steps, self._settings(images, keys), count, self.rounds)
        }
        for way in ways:
            name = " ".join(_words(way)) or OURS
            trainers[name] = partial(workloads.steps, self._settings(images, keys | way), count)
        return trainers

    def _settings(self, images: Path, keys: Keys) -> Settings:
        return Composer().settings(keys_for(images, self.runtime.device) | keys)

    def _hold(self, case: str, contenders: Mapping[str, Contender], rounds: int = 0, warm_up: bool = True) -> Contest:
        self.contests[case] = hold_contest(case, contenders, rounds or self.rounds, warm_up)
        return self.contests[case]


def _words(keys: Keys) -> list[str]:
    return [f"{key}={as_word(value)}" for key, value in keys.items()]


def _times(case: str, contest: Contest) -> Iterator[Figure]:
    for name in (*contest.rounds, *contest.failures):
        seconds = contest.series(name)
        yield _figure(case, name, seconds, "s", contest.series(BASELINE) / seconds if name != BASELINE else None)


def _data_share(case: str, contest: Contest, name: str) -> Figure:
    share = 100 * contest.series(name, "data_seconds") / contest.series(name)
    return _figure(case, f"{name}: data", share, "% of a step", None)


def _figure(
    case: str, what: str, values: np.ndarray, unit: str, ratios: np.ndarray | None, meaning: str = "as fast"
) -> Figure:
    if ratios is None:
        return Figure(case=case, what=what, unit=unit, value=Spread.of(values))
    return Figure(case=case, what=what, unit=unit, value=Spread.of(values), ratio=Spread.of(ratios), meaning=meaning)
