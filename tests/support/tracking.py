"""Plays a short training to a tracker: resumed inside an epoch, validated between epochs, with a logged penalty."""

from dgbench.training.schedule import Clock
from dgbench.training.tracking.base import Outline

LINES = [
    {"epoch": 1, "step": 3, "train_loss": 1.5, "penalty": 0.5, "val_accuracy": 50.0, "val_auroc": None},
    {"epoch": 1, "step": 6, "train_loss": 1.0, "penalty": 0.25, "val_accuracy": 60.0, "val_auroc": None},
    {"epoch": 2, "step": 10, "train_loss": 0.5, "penalty": 0.125, "val_accuracy": 70.0, "val_auroc": None},
]


def outline(settings):
    return Outline(
        title="a run",
        settings=settings,
        counts={"train": 56, "val": 6, "test": 30},
        clock=Clock.of(settings.train.model_copy(update={"epochs": None, "steps": 10, "eval_every": 3}), lambda _: 7),
        first_step=3,
        history=LINES[:1],
        device="cpu",
        state_bytes=1000,
        fast_bf16=False,
    )


def follow_resumed_run(tracker, settings):
    with tracker:
        tracker.began(outline(settings))
        for step in range(4, 11):
            tracker.stepped(step, 8, lambda: 1.0)
            for line in LINES:
                if line["step"] == step:
                    tracker.evaluated(line)
