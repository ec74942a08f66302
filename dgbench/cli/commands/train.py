"""`dgbench train`: calls `api.train`, and prints the table."""

import logging
import shlex

from dgbench import api
from dgbench.common.errors import listing
from dgbench.launch.ending import require_scores
from dgbench.runs.record import Record, metric_text

log = logging.getLogger(__name__)


def train_job(words: list[str]) -> None:
    runs = api.train(*words, as_command=True)
    if runs:
        records = [run.stored for run in runs]
        swept = list(dict.fromkeys(word.partition("=")[0] for run in runs for word in run.settings.swept))
        print_tables(records, swept)
        _say_what_to_ship(records)
        for record in records:
            if not record.targets and record.status == "done":
                say_how_to_use(record)
        require_scores(records, runs[0].settings.runs_dir)


def print_tables(records: list[Record], swept: list[str]) -> None:
    from dgbench.reports.build import build_report
    from dgbench.reports.records import flat
    from dgbench.reports.sheet import print_sheets
    from dgbench.reports.view import View

    ranked = [record for record in records if record.config["dataset"].get("task") == "retrieval"]
    classified = [record for record in records if record.config["dataset"].get("task") != "retrieval"]
    views = [View(baseline=None, published=False)]
    if any("oracle" in record.scores for record in records):
        views.append(View(baseline=None, published=False, rule="oracle"))
    if len(swept) == 2 and all(key in flat(record.config) for key in swept for record in records):
        views.append(View(baseline=None, published=False, rows=("method", swept[0]), columns=(swept[1],)))
    for view in views:
        print_sheets(build_report(classified, view, list_gaps=False).sheets)
        for metric in ("accuracy", "mAP"):
            print_sheets(build_report(ranked, view.model_copy(update={"metric": (metric,)}), list_gaps=False).sheets)


def _say_what_to_ship(records: list[Record]) -> None:
    from dgbench.reports.choice import final_commands

    for command in final_commands(records):
        log.info("%s", command)


def say_how_to_use(record: Record) -> None:
    given = [each for each in record.provenance["overrides"] if each.startswith("runs_dir=")]
    metric = record.config["eval"]["metric"]
    validation = metric_text(metric, record.scores["source_val"].val_metrics[metric])
    print(
        f"{record.method} trained on {listing(record.sources)}, with no domain held out: "
        f"{validation} on their validation images. To use it:\n"
        f"  {shlex.join(['dgbench', 'predict', f'run={record.run_id}', *given, 'images=FOLDER'])}"
    )
