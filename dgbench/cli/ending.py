"""How a command that trains ends: with its table, and an exit status that says whether every run has a score."""

import logging
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from dgbench.cli.app import EXIT_FAILED_RUN
from dgbench.engine.plan import Run, as_jobs
from dgbench.errors import listing
from dgbench.runs.record import Record

log = logging.getLogger(__name__)

_ROOM_FOR_A_RECORD = 100_000


def stored_records(runs: Sequence[Run]) -> list[Record]:
    """Each once. A run has no record yet if its job died while another command was training it."""
    return [run.folder.read_record(run.score_id) or run.new_record() for job in as_jobs(runs) for run in job]


def conclude(records: Sequence[Record], runs_dir: Path) -> None:
    from dgbench.reports.build import build_report
    from dgbench.reports.formats.text import print_sheets
    from dgbench.reports.view import View

    ranked = [record for record in records if record.config["dataset"].get("task") == "retrieval"]
    fair = View(baseline=None, published=False)
    oracle = [fair.model_copy(update={"rule": "oracle"})] * any("oracle" in record.scores for record in records)
    for view in (fair, *oracle):
        print_sheets(build_report(records, view, list_gaps=False).sheets)
        print_sheets(build_report(ranked, view.model_copy(update={"metric": ("mAP",)}), list_gaps=False).sheets)
    for record in (each for each in records if not each.targets and each.status == "done"):
        given = [each for each in record.provenance["overrides"] if each.startswith("runs_dir=")]
        print(
            f"{record.method} trained on {listing(record.sources)}, with no domain held out: "
            f"{record.scores['source_val'].val_accuracy:.1f}% on their validation images. To use it:\n"
            f"  {shlex.join(['dgbench', 'predict', f'run={record.run_id}', *given, 'images=FOLDER'])}"
        )
    end_if_unscored(records, runs_dir)


def end_if_unscored(records: Sequence[Record], runs_dir: Path) -> None:
    if unscored := sum(record.status != "done" for record in records):
        # A full disk has no room for the record that would say so.
        full = shutil.disk_usage(runs_dir).free < _ROOM_FOR_A_RECORD
        why = f"the disk of {runs_dir} is full. Free some space" if full else "the notes under the table say why"
        log.error("%d of %d runs failed or diverged; %s.", unscored, len(records), why)
        sys.exit(EXIT_FAILED_RUN)
