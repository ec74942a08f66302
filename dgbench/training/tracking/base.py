"""The hooks through which a training tells of its progress."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from dgbench.common.settings import Settings
from dgbench.runs.record import Epoch, Record
from dgbench.training.schedule import Clock


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What is known of a training before its first step."""

    title: str
    settings: Settings
    #: Images in `train`, `val` and `test`.
    counts: dict[str, int]
    clock: Clock
    #: The steps that a resumed run has behind it, and their lines.
    first_step: int = 0
    history: Sequence[Epoch] = ()
    #: Such as `cpu` or `cuda:0`.
    device: str
    state_bytes: int
    fast_bf16: bool


class Tracker:
    """Follows one training. Every hook does nothing, so a subclass writes only those it needs."""

    def began(self, outline: Outline) -> None:
        """Before the first step, also of a resumed run. Not called if the weights are already trained."""

    def stepped(self, step: int, images: int, mean_loss: Callable[[], float]) -> None:
        """`step` steps are done, the last on `images` images. `mean_loss` waits for the device: call it seldom."""

    def evaluated(self, line: Epoch) -> bool | None:
        """A validation has added `line` to the history. True asks the training to stop."""
        return None

    def ended(self, record: Record) -> None:
        """A record has come to its end. A training has one for each test-time setting."""

    def close(self, interrupted: bool) -> None:
        """The last call, whatever happened."""

    def lacks(self, record: Record) -> bool:
        """Whether a logger wants `ended` for a record that an earlier command finished."""
        return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(interrupted=error is not None)


class Trackers(Tracker):
    """Several trackers as one, called in their order."""

    def __init__(self, trackers: Sequence[Tracker]) -> None:
        self._trackers = trackers
        #: What one of them raised, so that it can be told from an error of the training.
        self.raised: Exception | None = None

    def began(self, outline: Outline) -> None:
        self._each(lambda tracker: tracker.began(outline))

    def stepped(self, step: int, images: int, mean_loss: Callable[[], float]) -> None:
        self._each(lambda tracker: tracker.stepped(step, images, mean_loss))

    def evaluated(self, line: Epoch) -> bool:
        return any(self._each(lambda tracker: tracker.evaluated(dict(line))))

    def ended(self, record: Record) -> None:
        self._each(lambda tracker: tracker.ended(record))

    def close(self, interrupted: bool) -> None:
        with ExitStack() as closing:  # all of them, even if one raises
            for tracker in reversed(self._trackers):
                closing.callback(tracker.close, interrupted)

    def _each(self, call: Callable[[Tracker], object]) -> list[object]:
        try:
            return [call(tracker) for tracker in self._trackers]
        except Exception as error:
            self.raised = error
            raise


def prefix_of(record: Record, test_time: Iterable[str]) -> str:
    """Such as `alpha=0.6/`, which tells the records of one training apart. `test_time` names the method's options."""
    parts = [f"{name}={record.config['method'][name]}" for name in test_time]
    if adapt := record.config.get("adapt"):
        options = ",".join(f"{key}={value}" for key, value in adapt.items() if key != "name").replace(" ", "")
        parts.append(f"adapt={adapt['name']}({options})")
    if set(record.targets) != set(record.domains) - set(record.sources):  # else the sources imply them
        parts.insert(0, "+".join(record.targets))
    return "".join(f"{part}/" for part in parts)


def final_scores(record: Record, prefix: str) -> dict[str, float | None]:
    """Under the names that the loggers show, such as `alpha=0.6/source_val/accuracy`."""
    scores: dict[str, float | None] = {}
    for rule, score in record.scores.items():
        shown = record.task.shown[0]
        values = {"epoch": score.epoch, shown: None, f"val_{shown}": score.val_metrics[shown], **score.metrics}
        scores |= {f"{prefix}{rule}/{name}": value for name, value in values.items()}
    return scores
