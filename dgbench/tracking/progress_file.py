"""Keeps the small file from which `dgbench runs` tells of a live run."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from dgbench.history import validation_text
from dgbench.runs.progress import Progress
from dgbench.runs.record import Epoch
from dgbench.tracking.base import Outline, Tracker
from dgbench.tracking.pace import STEPS_FOR_ESTIMATE, Pace

_SECONDS_BETWEEN_WRITES = 10.0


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
        progress = Progress(
            step=pace.step,
            epochs_done=self._clock.epoch_of(pace.step),
            validation=validation_text(pace.line, pace.metric) if pace.line else None,
            seconds_left=pace.seconds_left() if pace.timed_steps else None,
        )
        with suppress(OSError):  # no reason to end a training
            progress.save(self._path)
