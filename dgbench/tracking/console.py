"""What a user sees during training: a live bar on a terminal, plain lines elsewhere."""

import logging
from contextlib import ExitStack
from time import monotonic
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn
from torch import Tensor

from dgbench.console import PLAIN_LINE_SECONDS, console, duration, on_terminal
from dgbench.engine.assembly import Assembly
from dgbench.runs.record import Epoch

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.5
_STEPS_FOR_ESTIMATE = 3
#: Scoring an image takes about this share of the time to train on it.
SCORING_COST = 1 / 3


class TrainingProgress:
    def __init__(self, assembly: Assembly, first_epoch: int, runs_left: int) -> None:
        # Not the assembly itself, through which the loop could reach the held-out images.
        self.title = f"{assembly.run} (run {assembly.run.id})"
        self.counts = assembly.counts()
        self.runtime = assembly.runtime
        self.settings = assembly.run.settings
        self.runs_left = runs_left
        self.first_epoch = self.epoch = first_epoch
        self.steps = self.steps_done = 0
        #: Totals over all steps but the first, which also pays for warming up.
        self.timed_steps, self.timed_images, self.timed_seconds = -1, 0, 0.0
        self.last_step = self.last_refresh = self.last_line = monotonic()
        self.validation = ""
        columns = (
            TextColumn("  {task.description}"),
            BarColumn(bar_width=16),
            TextColumn("{task.fields[status]}"),
        )
        self.bar = Progress(*columns, console=console, transient=True)
        self.task = self.bar.add_task("starting", total=self.settings.train.epochs, completed=first_epoch, status="")
        self.exits = ExitStack()

    def __enter__(self) -> Self:
        settings, train, runtime = self.settings, self.settings.train, self.runtime
        height, width = settings.dataset.size
        log.info("%s", self.title)
        log.info(
            f"  recipe {settings.recipe}, budget {settings.budget}: {settings.backbone.name} "
            f"(weights {settings.backbone.weights}), {self.counts['train']:,} images at {height}×{width}, "
            f"{train.epochs} epochs, batch {train.batch_size}, {train.optimizer} {train.lr:g}, "
            f"{runtime.device} {runtime.precision}"
        )
        if self.first_epoch:
            log.info("  resuming after epoch %d", self.first_epoch)
        self.exits.enter_context(on_terminal(self.bar))
        return self

    def __exit__(self, *_: object) -> None:
        self.exits.close()

    def begin_epoch(self, epoch: int, steps: int) -> None:
        self.epoch, self.steps, self.steps_done = epoch, steps, 0
        self.last_step = monotonic()

    def step(self, total_loss: Tensor, images: int) -> None:
        self.steps_done += 1
        self.timed_steps += 1
        refresh = self.timed_steps <= _STEPS_FOR_ESTIMATE or monotonic() - self.last_refresh > _REFRESH_SECONDS
        # Reading the loss waits for the device, so it is done twice a second and not at every step.
        loss = float(total_loss) / self.steps_done if refresh else None
        now = monotonic()
        if self.timed_steps:
            self.timed_images += images
            self.timed_seconds += now - self.last_step
        self.last_step = now
        if self.timed_steps == _STEPS_FOR_ESTIMATE:
            self._announce_expected_time()
        if loss is not None and self.timed_steps:
            self._refresh(loss, now)

    def end_epoch(self, line: Epoch) -> None:
        self.validation = f", val {line['val_accuracy']:.1f}%"
        if not console.is_terminal:
            self.last_line = monotonic()
            log.info(
                f"  {self._position()}: loss {line['train_loss']:.3f}{self.validation}, "
                f"{line['images_per_second']:.0f} img/s, {duration(self._seconds_left())} left"
            )

    def _refresh(self, loss: float, now: float) -> None:
        self.last_refresh = now
        speed = self.timed_images / self.timed_seconds
        status = f"loss {loss:.3f}{self.validation}, {speed:.0f} img/s, {duration(self._seconds_left())} left"
        done = self.epoch + self.steps_done / self.steps
        self.bar.update(self.task, description=self._position(), completed=done, status=status)
        if not console.is_terminal and now - self.last_line > PLAIN_LINE_SECONDS:
            self.last_line = now
            log.info("  %s, step %d/%d: %s", self._position(), self.steps_done, self.steps, status)

    def _position(self) -> str:
        return f"epoch {self.epoch + 1}/{self.settings.train.epochs}"

    def _seconds_left(self) -> float:
        if self.timed_steps < 1:
            return 0.0
        epochs = self.settings.train.epochs - self.epoch
        targets = self.counts["test"] * (1 + (epochs if self.settings.eval.oracle else 0))
        scored = epochs * self.counts["val"] + targets
        training = (epochs * self.steps - self.steps_done) * self.timed_seconds / self.timed_steps
        return training + scored * SCORING_COST * self.timed_seconds / self.timed_images

    def _announce_expected_time(self) -> None:
        seconds, runtime = self._seconds_left(), self.runtime
        total = seconds * self.runs_left
        others = f", about {duration(total)} for the {self.runs_left} runs to go" if self.runs_left > 1 else ""
        log.info("  expected time: %s for this run%s", duration(seconds), others)
        if total > 3600 and runtime.device.type == "cpu" and self.settings.budget == "paper":
            log.info(
                "  That is hours on a CPU. budget=laptop takes minutes per run, with smaller images and few epochs."
            )
        if total > 600 and runtime.precision == "fp32" and runtime.has_fast_bf16():
            log.info("  This hardware computes bf16 natively: precision=bf16 should be faster.")
