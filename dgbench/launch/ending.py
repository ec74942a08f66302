"""What became of the runs that were launched."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from dgbench.common.errors import RunFailed
from dgbench.runs.record import Record
from dgbench.training.plan import Run

_ROOM_FOR_A_RECORD = 100_000


def stored_record(run: Run) -> Record:
    """A run has none yet if its job died while another command was training it."""
    return run.folder.read_record(run.score_id) or run.new_record()


def require_scores(records: Sequence[Record], runs_dir: Path) -> None:
    """For the end of a command, whose exit status says whether every run has a score."""
    if unscored := sum(record.status != "done" for record in records):
        # A full disk has no room for the record that would say so.
        full = shutil.disk_usage(runs_dir).free < _ROOM_FOR_A_RECORD
        why = f"the disk of {runs_dir} is full. Free some space" if full else "the notes under the table say why"
        raise RunFailed(f"{unscored} of {len(records)} runs failed or diverged; {why}.")
