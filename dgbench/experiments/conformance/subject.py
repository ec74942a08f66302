"""A method under check, trained by the real engine on the toy task."""

from collections.abc import Callable
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from dgbench.common.settings import MethodSettings, Settings
from dgbench.experiments.conformance import toy
from dgbench.methods import Method
from dgbench.runs.record import TrainingRecord
from dgbench.runs.tensors import Tensors, load_tensors
from dgbench.training.assembly import Assembly
from dgbench.training.loop import train
from dgbench.training.plan import plan_runs
from dgbench.training.tracking.base import Tracker

#: A short run has two steps in each of these epochs after the method's warm-up.
EPOCHS_TO_LEARN = 12
_EPOCHS_AFTER_WARMUP = 3


class CheckFailed(AssertionError):
    """The message says what went wrong, and the usual cure."""


class Subject:
    def __init__(self, method: MethodSettings, folder: Path) -> None:
        self.method = method
        self.folders = (folder / str(number) for number in count())

    def assembly(
        self,
        *,
        epochs: int | None = None,
        other_target: bool = False,
        precision: str = "fp32",
        checkpoint_seconds: float = 60,
    ) -> Assembly:
        """A run in a folder of its own, so that it really trains. Without `epochs`, it takes a few steps."""
        folder = next(self.folders)
        length = {"epochs": epochs} if epochs else {"epochs": self._short_epochs, "steps_per_epoch": 2}
        values: dict[str, Any] = {
            "method": self.method,
            "dataset": {
                "name": "toy",
                "import_path": f"{toy.__name__}.read",
                "layout": {"other_target": other_target},
                "image_size": toy.SIDE,
            },
            "backbone": {
                "name": "tiny_cnn",
                "import_path": "dgbench.models.tiny_cnn.build",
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
            "eval": {},
            "speed": {"checkpoint_seconds": checkpoint_seconds},
            **dict.fromkeys(["recipe", "budget"], "check"),
            **dict.fromkeys(["data_root", "cache_dir", "runs_dir"], folder),
        }
        rest = {"target": toy.TARGET, "holdout": 1, "sources": None, "seed": 0, "device": "cpu", "rerun": False}
        (run,) = plan_runs(Settings.model_validate({**values, **rest, "precision": precision}))
        return Assembly(run)

    @cached_property
    def reference(self) -> Tensors:
        """The last weights of an unbroken short run."""
        return last_weights(self.assembly())

    def trained(self, *, training: bool) -> tuple[Assembly, Method]:
        """A new instance of the method, with the reference weights."""
        weights, assembly = self.reference, self.assembly()
        method = assembly.method(training=training)
        method.load_state_dict(weights)
        return assembly, method

    @cached_property
    def _short_epochs(self) -> int:
        return self.assembly(epochs=EPOCHS_TO_LEARN).method(training=True).warmup_epochs + _EPOCHS_AFTER_WARMUP


def train_whole(
    assembly: Assembly, after_checkpoint: Callable[[TrainingRecord], None] = lambda _: None
) -> TrainingRecord:
    training = train(assembly, Tracker(), after_checkpoint)
    if training.status != "done":
        raise CheckFailed(f"Training diverged: {training.error}.")
    return training


def last_weights(assembly: Assembly) -> Tensors:
    train_whole(assembly)
    return load_tensors(assembly.run.folder.weights("last"))[0]
