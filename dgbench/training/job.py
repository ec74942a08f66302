"""One training and its test-time variants, as another process takes them over. As a program, it is that process."""

import faulthandler
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import NoReturn, Self

from pydantic import BaseModel, ConfigDict

from dgbench.common.console import show_messages
from dgbench.common.errors import UserError, silence_cautions
from dgbench.common.settings import Settings
from dgbench.models.weights import Weights
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Record, Status
from dgbench.training.execute import cause_of, execute_together, note_end, stands
from dgbench.training.plan import Planner, Run

log = logging.getLogger("dgbench.training.job")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Variant(BaseModel):
    settings: Settings
    #: With it, a failure can be noted without reading the dataset.
    blank: Record
    #: Tells a record of this launch from an older one, without comparing the clocks of two machines.
    modified_at_launch: int | None


class Job(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    folder: RunFolder
    weights: Weights | None
    variants: list[_Variant]
    command_started: float
    working_dir: Path
    import_path: list[str]

    @classmethod
    def of(cls, runs: Sequence[Run], command_started: float) -> Self:
        first = runs[0]
        return cls(
            name=str(first),
            folder=RunFolder(first.folder.path.absolute()),
            weights=first.weights,
            variants=[
                _Variant(
                    settings=run.settings,
                    blank=run.new_record(),
                    modified_at_launch=_modified(run.folder.record(run.score_id)),
                )
                for run in runs
            ],
            command_started=command_started,
            working_dir=Path.cwd(),
            import_path=sys.path,
        )

    def run(self) -> None:
        show_messages()
        silence_cautions()
        os.chdir(self.working_dir)
        sys.path[:] = self.import_path
        try:
            execute_together(self.runs(), self.command_started)
        except Exception as error:
            self.note_end("failed", cause_of(error), traceback.format_exc())

    def runs(self) -> list[Run]:
        planner, runs = Planner(), []
        for variant in self.variants:
            settings, blank = variant.settings, variant.blank
            runs.append(Run(settings, planner.dataset(settings), blank.sources, blank.targets, self.weights))
            if (runs[-1].id, runs[-1].score_id) != (blank.run_id, blank.score_id):
                raise UserError("its data or code changed while it waited to start. Repeat the command")
        return runs

    def note_end(self, status: Status, cause: str, trace: str | None = None) -> None:
        """In the records that the job left without an end, unless another process has taken the run over."""
        with self.folder.lock_if_free() as held:
            unended = [record for variant in self.variants if held and (record := self._unended(variant))]
            for record in unended:
                note_end(self.folder, record, status, cause, trace)
        if unended and status == "failed":
            log.error("%s failed: %s.", self.name, cause.rstrip("."))

    def _unended(self, variant: _Variant) -> Record | None:
        score_id = variant.blank.score_id
        record = self.folder.read_record(score_id)
        if record is not None and _modified(self.folder.record(score_id)) != variant.modified_at_launch:
            return record if record.status == "running" else None
        return None if stands(record, variant.settings, self.command_started) else variant.blank


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.is_file() else None


def stop_at_signals() -> None:
    """Only the first one interrupts, since several may come and the record must still be written."""

    def stop(number: int, frame: FrameType | None) -> NoReturn:
        for each in _SIGNALS:
            signal.signal(each, lambda *_: None)  # under SIG_IGN, one that is already pending prints a traceback
        raise KeyboardInterrupt

    for each in _SIGNALS:
        signal.signal(each, stop)


def _stop_with_the_command() -> None:
    """Standard input closes when the command wants an end, and also when it is killed."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    job_file = Path(sys.argv[1])
    faulthandler.enable(job_file.with_suffix(".crash").open("w"))
    try:
        stop_at_signals()
        threading.Thread(target=_stop_with_the_command, daemon=True).start()
        Job.model_validate_json(job_file.read_bytes()).run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
