"""The checks that every method passes. Each raises `CheckFailed`, or lets the method's own exception through."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor

from dgbench.common.console import log_level
from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.places import CONFIG_DIR
from dgbench.common.settings import MethodSettings, Settings, TaskSettings
from dgbench.config.options import task_settings
from dgbench.data.annotations import Cells
from dgbench.data.images import ImageArray
from dgbench.data.table import Domain, Request, SampleTable, make_domain
from dgbench.methods import Batch, Method
from dgbench.methods.combination import unsuited_parts
from dgbench.runs.record import TrainingRecord
from dgbench.runs.tensors import Tensors, load_tensors, snapshot
from dgbench.style import StyleLayer
from dgbench.tasks.base import Task, task_of
from dgbench.training.assembly import Assembly
from dgbench.training.loop import train
from dgbench.training.plan import Planner
from dgbench.training.tracking.base import Tracker
from dgbench.training.trainer import Trainer

_SIDE = 16
_CLASSES = ("checks", "columns", "rows")
_TINTS = {"red": (1.0, 0.6, 0.5), "green": (0.5, 1.0, 0.6), "blue": (0.6, 0.5, 1.0), "grey": (0.7, 0.7, 0.7)}
_TARGET = "grey"
_IMAGES_PER_DOMAIN = 60

#: A short run has two steps in each of these epochs after the method's warm-up.
_EPOCHS_TO_LEARN = 12
_EPOCHS_AFTER_WARMUP = 3

_ACCURACY_TO_REACH = 90
_STEPS_PER_AWKWARD_BATCH = 4


def read_stripes(request: Request, other_target: bool) -> SampleTable:
    """A separable task: the class is the direction of the stripes, and the domain their colour.

    With `other_target`, the held-out domain has other images under other labels.
    """
    domains = [_stripes(name, other_target and name == _TARGET) for name in _TINTS]
    if request.label_column:
        domains = [replace(domain, annotations=_cells(domain, request)) for domain in domains]
    return SampleTable(tuple(domains))


def _cells(domain: Domain, request: Request) -> Cells:
    """Whether its stripes change across and down; or a mask of its bright pixels."""
    if request.label_column == "label":
        texts = np.array([["1", "1"], ["1", "0"], ["0", "1"]], object)[domain.labels]
        return Cells(("across", "down"), texts, request.cache_dir)
    files = [f"{domain.name}-{index}.png" for index in range(len(domain.labels))]
    for index, file in enumerate(files):
        Image.fromarray(np.asarray(domain.images.open(index)).max(2) > 100).save(request.cache_dir / file)
    return Cells(("mask",), np.array(files, object)[:, None], request.cache_dir)


def _stripes(name: str, changed: bool) -> Domain:
    random = np.random.default_rng([list(_TINTS).index(name), changed])
    labels = np.arange(_IMAGES_PER_DOMAIN) % len(_CLASSES)
    y, x = np.mgrid[:_SIDE, :_SIDE] // 2
    patterns = (np.stack([x + y, x, y])[labels] + random.integers(2, size=(len(labels), 1, 1))) % 2
    pixels = 200 * patterns[..., None] * _TINTS[name] + random.integers(50, size=(len(labels), _SIDE, _SIDE, 3))
    names = [_CLASSES[label] for label in (random.permutation(labels) if changed else labels)]
    return make_domain(name, ImageArray(pixels.astype(np.uint8)), names)


class CheckFailed(AssertionError):
    """The message says what went wrong, and the usual cure."""


class Subject:
    """A method under check, trained by the real engine on the stripes."""

    def __init__(self, method: MethodSettings, task: TaskSettings, folder: Path) -> None:
        self._method, self._task, self._folder = method, task, folder
        self._planner, self._numbers = Planner(), count()

    def assembly(
        self,
        *,
        epochs: int | None = None,
        other_target: bool = False,
        precision: str = "fp32",
        checkpoint_seconds: float = 60,
        task: TaskSettings | None = None,
    ) -> Assembly:
        """A run in a folder of its own, so that it really trains. Without `epochs`, it takes a few steps."""
        length = {"epochs": epochs} if epochs else {"epochs": self._short_epochs, "steps_per_epoch": 2}
        task = task or self._task
        values: dict[str, Any] = {
            "task": task,
            "method": self._method,
            "dataset": {
                "name": "toy",
                "import_path": f"{__name__}.read_stripes",
                "layout": {"other_target": other_target},
                "image_size": _SIDE,
            },
            "backbone": {
                "name": "tiny_cnn",
                "import_path": "tiny_cnn",
                "weights": "none",
                "mean": (0.5, 0.5, 0.5),
                "std": (0.25, 0.25, 0.25),
            },
            "augment": {"flip": 0.5},
            "train": {
                "batch_size": 12,
                "optimizer": "adamw",
                "lr": 0.003,
                "weight_decay": 0,
                "schedule": "cosine",
                **length,
            },
            "eval": {"metric": task.metrics[0]},
            "speed": {"checkpoint_seconds": checkpoint_seconds},
            **dict.fromkeys(["recipe", "budget"], "check"),
            **dict.fromkeys(["data_root", "cache_dir"], self._folder),
            "runs_dir": self._folder / str(next(self._numbers)),
        }
        rest = {"target": _TARGET, "holdout": 1, "sources": None, "seed": 0, "device": "cpu", "rerun": False}
        (run,) = self._planner.runs(Settings.model_validate({**values, **rest, "precision": precision}))
        return Assembly(run)

    def is_unsuited(self, task: Task) -> bool:
        return bool(unsuited_parts(self._method, task))

    @cached_property
    def reference(self) -> Tensors:
        """The last weights of an unbroken short run."""
        return _last_weights(self.assembly())

    def trained(self, *, training: bool) -> tuple[Assembly, Method]:
        """A new instance of the method, with the reference weights."""
        weights, assembly = self.reference, self.assembly()
        method = assembly.method(training=training)
        method.load_state_dict(weights)
        return assembly, method

    @cached_property
    def _short_epochs(self) -> int:
        return self.assembly(epochs=_EPOCHS_TO_LEARN).method(training=True).warmup_epochs + _EPOCHS_AFTER_WARMUP


def _train_whole(
    assembly: Assembly, after_checkpoint: Callable[[TrainingRecord], None] = lambda _: None
) -> TrainingRecord:
    training = train(assembly, Tracker(), after_checkpoint)
    if training.status != "done":
        raise CheckFailed(f"Training diverged: {training.error}.")
    return training


def _last_weights(assembly: Assembly) -> Tensors:
    _train_whole(assembly)
    return load_tensors(assembly.run.folder.weights("last"))[0]


def learns(subject: Subject) -> None:
    """Learns a small separable task."""
    for epochs in (_EPOCHS_TO_LEARN, 5 * _EPOCHS_TO_LEARN):  # a strong penalty, such as IRM's, needs longer
        training = _train_whole(subject.assembly(epochs=epochs))
        reached = training.history[training.selected["source_val"] - 1]["val_accuracy"] or 0
        if reached >= _ACCURACY_TO_REACH:
            return
    raise CheckFailed(
        f"Validation accuracy reached {reached:.0f}% on three kinds of stripes, and not {_ACCURACY_TO_REACH}%."
    )


def repeats_under_a_seed(subject: Subject) -> None:
    """Gives the same weights twice under one seed."""
    cure = "Draw from torch's, NumPy's or Python's global generator, which are seeded."
    _require_equal(subject.reference, _last_weights(subject.assembly()), "Two runs with one seed differ", cure)


def predicts_deterministically(subject: Subject) -> None:
    """In evaluation mode, an image's logits depend on that image alone."""
    assembly, method = subject.trained(training=False)
    images = assembly.scorer.preprocess(assembly.sources.val.gather(np.arange(8)))
    images += torch.linspace(-1, 1, len(images)).view(-1, 1, 1, 1)  # so that no image is like the batch
    before = snapshot(method.eval())
    with torch.no_grad():
        first, second, alone = method(images), method(images), torch.cat([method(each) for each in images.split(1)])
    cure = "Restrict random or batch-wide steps to `self.training`."
    _require_equal({"logits": first}, {"logits": second}, "Two predictions differ", cure)
    _require_equal(before, snapshot(method), "Predicting changed the state", cure)
    if not torch.allclose(first, alone, rtol=1e-3, atol=1e-3):
        raise CheckFailed(f"An image's logits depend on the rest of its batch. {cure}")


def resumes_exactly(subject: Subject) -> None:
    """Stopped at every checkpoint, it ends with the weights of an unbroken run."""

    class Stopped(Exception):
        pass

    def stop(training: TrainingRecord) -> None:
        raise Stopped

    run = subject.assembly(checkpoint_seconds=0).run
    last = run.folder.weights("last")
    while not last.is_file():
        with suppress(Stopped):
            _train_whole(Assembly(run), stop)  # with a new method, as in a new process
    cure = "Keep what outlives a step in parameters or buffers, or derive it in `begin_epoch` or from `batch.step`."
    _require_equal(subject.reference, load_tensors(last)[0], "A resumed run differs from an unbroken one", cure)


def survives_awkward_batches(subject: Subject) -> None:
    """Stays finite on batches where statistics are undefined."""
    assembly, method = subject.trained(training=True)
    trainer, random = Trainer(method, assembly.sources, assembly.scorer), np.random.default_rng(0)
    for layer in method.modules():
        if isinstance(layer, StyleLayer):
            layer.p = 1.0
    trainer.begin_epoch(method.context.epochs - 1)
    ordinary = next(assembly.sources.batches(assembly.sources.epoch_order(method, random), random))
    for name, batch in _awkward(ordinary):
        try:
            losses = torch.stack([trainer.step(batch) for _ in range(_STEPS_PER_AWKWARD_BATCH)])
        except Exception as error:
            raise CheckFailed(f"A step on {name} raised {type(error).__name__}: {error}") from error
        if broken := [
            key for key, each in {"the loss": losses, **snapshot(method)}.items() if not each.isfinite().all()
        ]:
            raise CheckFailed(
                f"On {name}, {listing(broken, 2)} turned non-finite. "
                "Where a statistic is undefined, pass the input through."
            )


def works_under_autocast(subject: Subject) -> None:
    """With precision=bf16, it trains every weight that it trains in fp32."""
    assembly = subject.assembly(precision="bf16")
    initial, weights = snapshot(assembly.method(training=True)), _last_weights(assembly)
    stuck = set(_differing(initial, subject.reference)) - set(_differing(initial, weights))
    if stuck:
        raise CheckFailed(f"Under bf16, {listing(sorted(stuck), 2)} never changed. Check that gradients reach it.")


def never_sees_the_target(subject: Subject) -> None:
    """Other held-out images and labels change no weight."""
    weights = _last_weights(subject.assembly(other_target=True))
    cure = "Take data only from the batches that the method is given."
    _require_equal(subject.reference, weights, "The weights changed with the held-out domain", cure)


def suits_its_label_kinds(subject: Subject) -> None:
    """Trains on several labels, numbers and masks if its `label_kinds` say so."""
    for name in ("multilabel", "regression", "segmentation"):
        task = task_settings(yaml.safe_load((CONFIG_DIR / "task" / f"{name}.yaml").read_bytes()))
        if subject.is_unsuited(task_of(task)):
            continue
        try:
            _train_whole(subject.assembly(task=task))
        except Exception as error:
            raise CheckFailed(f"Under task={name}: {error} Mend that, or narrow its label_kinds.") from error


CHECKS: dict[str, Callable[[Subject], None]] = {
    check.__name__: check
    for check in (
        learns,
        repeats_under_a_seed,
        predicts_deterministically,
        resumes_exactly,
        survives_awkward_batches,
        works_under_autocast,
        never_sees_the_target,
        suits_its_label_kinds,
    )
}
#: These compare two runs, which tells nothing of a method whose runs differ anyway.
_NEED_REPEATABLE_RUNS = ("resumes_exactly", "never_sees_the_target")


def _awkward(batch: Batch) -> Iterator[tuple[str, Batch]]:
    def rows(chosen: list[int]) -> Batch:
        return Batch(batch.images[chosen], batch.labels[chosen], batch.domains[chosen])

    def all_first(column: Tensor) -> Tensor:
        return column[:1].repeat(len(column))

    yield "a batch of one image", rows([0])
    yield "a batch of odd size", rows([0, 1, 2])
    yield "identical images", rows([0] * 4)
    yield "a batch of one class", replace(batch, labels=all_first(batch.labels))
    yield "a batch of one domain", replace(batch, domains=all_first(batch.domains))
    yield "images so small that the last maps are 1×1", replace(batch, images=batch.images[:, :, :8, :8])
    yield "blank images, whose channels are constant", replace(batch, images=torch.zeros_like(batch.images))


def _differing(first: Tensors, second: Tensors) -> list[str]:
    return [name for name in first if not torch.equal(first[name], second[name])]


def _require_equal(first: Tensors, second: Tensors, fault: str, cure: str) -> None:
    if differing := _differing(first, second):
        raise CheckFailed(f"{fault}, in {listing(differing, 2)}. {cure}")


@dataclass(frozen=True)
class Outcome:
    check: str
    error: Exception | None

    def __str__(self) -> str:
        if self.error is None:
            return f"passed  {self.check}"
        kind = "" if isinstance(self.error, CheckFailed) else f"{type(self.error).__name__}: "
        return f"FAILED  {self.check}: {kind}{self.error}"


def run_checks(method: MethodSettings, task: TaskSettings, only: Sequence[str] | None = None) -> Iterator[Outcome]:
    """A mistake in the method's config is raised, and not counted as a failure."""
    if unknown := [name for name in only or () if name not in CHECKS]:
        raise UserError(f"There is no check {unknown[0]}. {suggest(unknown[0], CHECKS)}")
    repeatable = True
    with TemporaryDirectory(prefix="dgbench-check-") as folder:
        subject = Subject(method, task, Path(folder))
        for name in (each for each in CHECKS if not only or each in only):
            error = None
            try:
                if name in _NEED_REPEATABLE_RUNS and not repeatable:
                    raise CheckFailed("This cannot be told until repeats_under_a_seed passes.")
                with log_level("dgbench", logging.ERROR):
                    CHECKS[name](subject)
            except UserError:
                raise
            except Exception as failure:
                error = failure
                repeatable &= name != "repeats_under_a_seed"
            yield Outcome(name, error)
