"""A run's one clock. It counts optimiser steps; epochs, validations and the learning rate follow from that count."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

from dgbench.common.settings import TrainSettings


@dataclass(frozen=True)
class Clock:
    """Steps and epochs are numbered from 0. `done` is the number of steps that have been taken."""

    settings: TrainSettings
    #: The steps of each epoch. Under `train.steps`, the run may end within the last.
    epoch_lengths: tuple[int, ...]

    @classmethod
    def of(cls, settings: TrainSettings, length_of_epoch: Callable[[int], int]) -> Self:
        lengths: list[int] = []
        steps = 0
        while len(lengths) < (settings.epochs or 0) or steps < (settings.steps or 0):
            lengths.append(length_of_epoch(len(lengths)))
            steps += lengths[-1]
        return cls(settings, tuple(lengths))

    @property
    def epochs(self) -> int:
        return len(self.epoch_lengths)

    @property
    def steps(self) -> int:
        return self.settings.steps or self._starts[-1]

    @property
    def validations(self) -> int:
        if not self.settings.eval_every:
            return self.epochs
        return 1 + max(0, math.ceil((self.steps - self._first_validation) / self.settings.eval_every))

    def first_step(self, epoch: int) -> int:
        return min(self._starts[epoch], self.steps)

    def epoch_of(self, step: int) -> int:
        return bisect_right(self._starts, step) - 1

    def ends_an_epoch(self, done: int) -> bool:
        return done == self.first_step(self.epoch_of(done - 1) + 1)

    def validates(self, done: int) -> bool:
        if self.settings.eval_every:
            since_first = done - self._first_validation
            return (since_first >= 0 and since_first % self.settings.eval_every == 0) or done == self.steps
        return self.ends_an_epoch(done)

    def learning_rate(self, step: int) -> float:
        """A function of the step alone, so that a schedule has no state to resume."""
        settings, epoch = self.settings, self.epoch_of(step)
        elapsed = self._in_epochs(step) if settings.schedule_per == "step" else epoch
        rate = settings.lr
        if elapsed < settings.lr_warmup:
            rate *= 0.01 + 0.99 * elapsed / settings.lr_warmup
        if settings.schedule == "cosine":
            return rate * (1 + math.cos(math.pi * elapsed / self._in_epochs(self.steps))) / 2
        if settings.schedule == "restarts":
            return rate * (1 + math.cos(math.pi * (self._in_epochs(step) - epoch))) / 2
        if settings.schedule == "step" and settings.decay_at:
            return rate * 0.1 ** sum(epoch >= at for at in settings.decay_at)
        if settings.schedule == "step":
            return rate * 0.1 ** (epoch // settings.decay_every)
        return rate

    def weight_decay(self, epoch: int) -> float:
        first, final = self.settings.weight_decay, self.settings.final_weight_decay
        return first * (final / first) ** (epoch / max(1, self.epochs - 1)) if final else first

    def _in_epochs(self, done: int) -> float:
        epoch = min(self.epoch_of(done), self.epochs - 1)
        return epoch + (done - self._starts[epoch]) / self.epoch_lengths[epoch]

    @property
    def _first_validation(self) -> int:
        return self.settings.first_eval or self.settings.eval_every or 0

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(self.epoch_lengths)]
