"""What `logger=tensorboard` writes: one file of events in the run's folder."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from dgbench.common.errors import UserError
from dgbench.common.settings import Settings
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Epoch, Record
from dgbench.training.tracking.base import Outline, Tracker, final_scores, prefix_of

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise UserError("logger=tensorboard needs TensorBoard. Install it with: pip install tensorboard")


class TensorBoardTracker(Tracker):
    """Each attempt writes the file anew from the history, so the points past a checkpoint are never doubled."""

    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        require_tensorboard()
        self._test_time = settings.method.test_time
        self._folder = folder
        self._writer: SummaryWriter | None = None
        self._step = 0
        self._scores_written: set[str] = set()

    def began(self, outline: Outline) -> None:
        self._start_over(outline.history)

    def evaluated(self, line: Epoch) -> None:
        self._step = int(line.get("step") or line["epoch"] or 0)  # older histories have no steps
        self._write({name: value for name, value in line.items() if name != "step"})

    def ended(self, record: Record) -> None:
        if self._writer is None:
            self._start_over(record.history)
        for each in self._folder.finished_records():  # also those of earlier commands, whose file is gone
            if each.score_id not in self._scores_written:
                self._scores_written.add(each.score_id)
                self._write(final_scores(each, prefix_of(each, self._test_time)))

    def close(self, interrupted: bool) -> None:
        if self._writer is not None:
            self._writer.close()

    def lacks(self, record: Record) -> bool:
        finished = self._folder.record(record.score_id).stat().st_mtime
        return all(file.stat().st_mtime < finished for file in self._files())

    def _start_over(self, history: Sequence[Epoch]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        for file in self._files():
            file.unlink()
        # With purge_step, a TensorBoard that is already open forgets the deleted points too.
        self._writer = SummaryWriter(str(self._folder.tensorboard), purge_step=0)
        for line in history:
            self.evaluated(line)

    def _write(self, values: Mapping[str, float | None]) -> None:
        assert self._writer is not None
        for name, value in values.items():
            if value is not None:
                self._writer.add_scalar(name, value, self._step)
        self._writer.flush()

    def _files(self) -> list[Path]:
        return list(self._folder.tensorboard.glob("events.out.tfevents.*"))
