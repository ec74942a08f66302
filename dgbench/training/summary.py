"""What a command prints once its runs have ended: their tables, and what to do next."""

import logging
import shlex
from collections.abc import Sequence

from dgbench.common.errors import listing
from dgbench.reports.build import build_report
from dgbench.reports.choice import final_commands
from dgbench.reports.records import flat, grouped
from dgbench.reports.sheet import print_sheets
from dgbench.reports.view import View
from dgbench.runs.record import Record, metric_text
from dgbench.training.plan import Run

log = logging.getLogger(__name__)


def print_summary(runs: Sequence[Run], records: Sequence[Record]) -> None:
    swept = list(dict.fromkeys(key.lstrip("+") for run in runs for key in run.settings.swept))
    views = [View(baseline=None, published=False)]
    if any("oracle" in record.scores for record in records):
        views.append(View(baseline=None, published=False, rule="oracle"))
    if len(swept) == 2 and all(key in flat(record.config) for key in swept for record in records):
        views.append(View(baseline=None, published=False, rows=("method", swept[0]), columns=(swept[1],)))
    for view in views:
        for shown, own in grouped(records, lambda record: tuple(record.task.shown)).items():
            # A task that shows one metric shows that which selected the epoch.
            for each in [view.model_copy(update={"metric": (name,)}) for name in shown] if len(shown) > 1 else [view]:
                print_sheets(build_report(own, each, list_gaps=False).sheets)
    for command in final_commands(records):
        log.info("%s", command)
    for run, record in zip(runs, records, strict=True):
        if not record.targets and record.status == "done":
            _say_how_to_use(run, record)


def _say_how_to_use(run: Run, record: Record) -> None:
    settings, metric = run.settings, run.settings.eval.metric
    folder = [f"runs_dir={settings.runs_dir}"] if "runs_dir" in settings.given else []
    validation = metric_text(metric, record.scores["source_val"].val_metrics[metric], settings.task.errors)
    print(
        f"{record.method} trained on {listing(record.sources)}, with no domain held out: "
        f"{validation} on their validation images. To use it:\n"
        f"  {shlex.join(['dgbench', 'predict', f'run={record.run_id}', *folder, 'images=FOLDER'])}"
    )
