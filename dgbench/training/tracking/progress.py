"""How far a training has come: on the console, and in the file from which `dgbench runs` tells of it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import monotonic
from typing import NamedTuple

from rich.progress import BarColumn, Progress, TextColumn

from dgbench.common.console import PLAIN_LINE_SECONDS, can_draw, console, duration
from dgbench.runs.record import Epoch, LiveRun, Record, is_logged_name, metric_text
from dgbench.runs.selection_rules import FAIR_RULES
from dgbench.training.tracking.base import Outline, Tracker

log = logging.getLogger(__name__)

#: Scoring an image takes about this share of the time to train on it.
SCORING_COST = 1 / 3
#: Timed steps after which the estimate is worth telling.
STEPS_FOR_ESTIMATE = 3
_SECONDS_BETWEEN_WRITES = 10.0
_REFRESH_SECONDS = 0.5
#: Of the weights: a checkpoint holds about five copies, which are hashed and written at 500 MB a second.
_SECONDS_PER_STORED_BYTE = 1e-8


class Queue(NamedTuple):
    """The command's runs that are still to train, with this one, and what each of the earlier ones took in all."""

    runs: int = 1
    seconds_each: float = 0.0


class Pace:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._evaluations_left = outline.clock.validations - len(outline.history)
        self._last_step = monotonic()
        self._images, self._seconds = 0, 0.0
        #: Each validation's, with the checkpoint that follows it.
        self._pauses: list[float] = []
        self._paused_at: float | None = None
        self.step = outline.first_step
        self.timed_steps = 0
        #: The latest validation.
        self.line = outline.history[-1] if outline.history else None

    def stepped(self, step: int, images: int) -> None:
        now = monotonic()
        if self._paused_at is not None:
            self._pauses.append(max(0, now - self._paused_at - self._seconds / max(1, self.timed_steps)))
            self._paused_at = None
        elif self.step > self._outline.first_step:  # the first step also pays for warming up
            self.timed_steps += 1
            self._images += images
            self._seconds += now - self._last_step
        self.step, self._last_step = step, now

    def evaluated(self, line: Epoch) -> None:
        self.line = line
        self._evaluations_left -= 1
        self._paused_at = self._last_step

    def validation(self) -> str | None:
        metric, task = self._outline.settings.eval.metric, self._outline.settings.task
        return metric_text(metric, self.line[f"val_{metric}"], task.errors) if self.line else None

    def images_per_second(self) -> float:
        return self._images / self._seconds if self._seconds else 0.0

    def seconds_left(self) -> float:
        """For the steps, the validations and the final scoring."""
        if not self._seconds:
            return 0.0
        outline = self._outline
        training = max(outline.clock.steps - self.step, 0) * self._seconds / self.timed_steps
        val, test = (outline.counts[split] * SCORING_COST / self.images_per_second() for split in ("val", "test"))
        storing = outline.state_bytes * _SECONDS_PER_STORED_BYTE
        pause = median(self._pauses) if self._pauses else val + test * outline.settings.eval.oracle + storing
        return training + self._evaluations_left * pause + len(FAIR_RULES) * (val + test + storing)


class ConsoleTracker(Tracker):
    def __init__(self, queue: Queue) -> None:
        self._queue, self._made = queue, monotonic()
        self._bar: Progress | None = None
        self._logged: list[str] = []

    def began(self, outline: Outline) -> None:
        self._outline, self._pace = outline, Pace(outline)
        self._last_refresh = self._last_line = monotonic()
        _introduce(outline)
        if can_draw():
            status = TextColumn("{task.fields[status]}", markup=False)
            columns = TextColumn("  {task.description}"), BarColumn(bar_width=16), status
            self._bar = Progress(*columns, console=console, transient=True)
            self._task = self._bar.add_task(
                "starting", total=outline.clock.steps, completed=outline.first_step, status=""
            )
            self._bar.start()

    def stepped(self, step: int, images: int, mean_loss: Callable[[], float]) -> None:
        pace = self._pace
        due = pace.timed_steps < STEPS_FOR_ESTIMATE or monotonic() - self._last_refresh > _REFRESH_SECONDS
        loss = mean_loss() if due else None  # first, so that the wait for the device is timed
        pace.stepped(step, images)
        if pace.timed_steps == STEPS_FOR_ESTIMATE:
            self._announce_expected_time()
        if loss is not None and pace.timed_steps:
            self._refresh(step, loss)

    def evaluated(self, line: Epoch) -> None:
        self._pace.evaluated(line)
        self._logged = _logged_by_the_method(line)
        if self._bar is None and not self._outline.settings.train.solve:
            clock = self._outline.clock
            position = f"epoch {line['epoch']}/{clock.epochs}"
            if clock.settings.eval_every:
                position += f", step {self._pace.step}/{clock.steps}"
            speed = line.get("images_per_second") or self._pace.images_per_second()
            self._say(position, self._status(line["train_loss"] or 0.0, speed))

    def ended(self, record: Record) -> None:
        self.close(interrupted=False)

    def close(self, interrupted: bool) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def _refresh(self, step: int, loss: float) -> None:
        clock, self._last_refresh = self._outline.clock, monotonic()
        position = f"epoch {clock.epoch_of(step - 1) + 1}/{clock.epochs}"
        status = self._status(loss, self._pace.images_per_second())
        if self._bar is not None:
            self._bar.update(self._task, description=position, completed=step, status=status)
        elif monotonic() - self._last_line > PLAIN_LINE_SECONDS:
            self._say(f"{position}, step {step}/{clock.steps}", status)

    def _say(self, position: str, status: str) -> None:
        self._last_line = monotonic()
        log.info("  %s: %s", position, status)

    def _status(self, loss: float, speed: float) -> str:
        parts = [f"loss {loss:.3f}", *self._logged]
        if validation := self._pace.validation():
            parts.append(f"val {validation}")
        return ", ".join([*parts, f"{speed:.0f} img/s", f"{duration(self._pace.seconds_left())} left"])

    def _announce_expected_time(self) -> None:
        outline, queue = self._outline, self._queue
        seconds = monotonic() - self._made + self._pace.seconds_left()
        total = seconds + (queue.runs - 1) * max(seconds, queue.seconds_each)
        others = f", and {duration(total)} for the {queue.runs} runs to go" if queue.runs > 1 else ""
        log.info("  expected time: %s for this run%s", duration(seconds), others)
        if total > 3600 and outline.device == "cpu" and outline.settings.budget == "paper":
            log.info(
                "  That is hours on a CPU. budget=laptop takes minutes per run, with smaller images and few epochs."
            )
        for advice in precision_advice(outline.settings.precision, outline.fast_bf16, total):
            log.info("  %s", advice)


def precision_advice(precision: str, fast_bf16: bool, seconds: float) -> list[str]:
    """A sentence if the other precision would shorten a long wait."""
    if seconds > 600 and precision == "fp32" and fast_bf16:
        return ["This hardware computes bf16 natively: precision=bf16 should be faster."]
    if seconds > 600 and precision == "bf16" and not fast_bf16:
        return ["No native bf16 was found on this hardware: precision=fp32 should be faster."]
    return []


def _introduce(outline: Outline) -> None:
    settings, train = outline.settings, outline.clock.settings
    height, width = settings.dataset.size
    batch = f"{train.batch_per_domain} per domain" if train.batch_per_domain else train.batch_size
    steps = "solved for" if train.solve else f"{train.length}, batch {batch}, {train.optimizer} {train.lr:g}"
    log.info("%s", outline.title)
    log.info(
        f"  recipe {settings.recipe}, budget {settings.budget}: {settings.backbone.name} "
        f"(weights {settings.backbone.weights}), {outline.counts['train']:,} images at {height}×{width}, "
        f"{steps}, {outline.device} {settings.precision}"
    )
    epochs_done = outline.clock.epoch_of(outline.first_step)
    if outline.first_step > outline.clock.first_step(epochs_done):
        log.info("  resuming in epoch %d, after step %d", epochs_done + 1, outline.first_step)
    elif epochs_done:
        log.info("  resuming after epoch %d", epochs_done)


def _logged_by_the_method(line: Epoch) -> list[str]:
    return [f"{name} {value:.3g}" for name, value in line.items() if value is not None and is_logged_name(name)]


class ProgressFile(Tracker):
    def __init__(self, path: Path) -> None:
        self._path = path

    def began(self, outline: Outline) -> None:
        self._clock, self._pace = outline.clock, Pace(outline)
        self._write()

    def stepped(self, step: int, images: int, mean_loss: Callable[[], float]) -> None:
        self._pace.stepped(step, images)
        if self._pace.timed_steps == STEPS_FOR_ESTIMATE or monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
            self._write()

    def evaluated(self, line: Epoch) -> None:
        self._pace.evaluated(line)
        self._write()

    def close(self, interrupted: bool) -> None:
        self._path.unlink(missing_ok=True)

    def _write(self) -> None:
        pace, self._written = self._pace, monotonic()
        progress = LiveRun(
            step=pace.step,
            epochs_done=self._clock.epoch_of(pace.step),
            validation=pace.validation(),
            seconds_left=pace.seconds_left() if pace.timed_steps else None,
        )
        with suppress(OSError):  # no reason to end a training
            progress.save(self._path)
