"""How fast a training goes, and how long it still needs."""

from time import monotonic

from dgbench.runs.record import Epoch
from dgbench.tracking.base import Outline

#: Scoring an image takes about this share of the time to train on it.
SCORING_COST = 1 / 3
#: Timed steps after which the estimate is worth telling.
STEPS_FOR_ESTIMATE = 3


class Pace:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._evaluations_left = outline.clock.validations - len(outline.history)
        self._last_step = monotonic()
        self._images, self._seconds = 0, 0.0
        self.step = outline.first_step
        self.timed_steps = 0
        self.metric = outline.settings.eval.metric
        #: The latest validation.
        self.line = outline.history[-1] if outline.history else None

    def stepped(self, step: int, images: int) -> None:
        now = monotonic()
        if self.step > self._outline.first_step:  # the first step also pays for warming up
            self.timed_steps += 1
            self._images += images
            self._seconds += now - self._last_step
        self.step, self._last_step = step, now

    def evaluated(self, line: Epoch) -> None:
        self.line = line
        self._evaluations_left -= 1
        self._last_step = monotonic()

    def images_per_second(self) -> float:
        return self._images / self._seconds if self._seconds else 0.0

    def seconds_left(self) -> float:
        """For the steps, the validations and the final scoring."""
        if not self._seconds:
            return 0.0
        outline = self._outline
        training = max(outline.clock.steps - self.step, 0) * self._seconds / self.timed_steps
        scored = self._evaluations_left * outline.counts["val"] + outline.counts["test"]
        if outline.settings.eval.oracle:
            scored += self._evaluations_left * outline.counts["test"]
        return training + scored * SCORING_COST / self.images_per_second()
