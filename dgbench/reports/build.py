"""From records and a view to a report: filter, choose, tabulate, compare, arrange."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from dgbench.errors import UserError, suggest
from dgbench.reports import published
from dgbench.reports.cells import SECONDS_PER_EPOCH, VAL_ACCURACY
from dgbench.reports.choice import choose
from dgbench.reports.comparison import add_oracle_gains, compare
from dgbench.reports.facts import GROUPS, Fact, facts_of
from dgbench.reports.filters import filtered
from dgbench.reports.grouping import code_settings, flat
from dgbench.reports.labels import unused_name
from dgbench.reports.pivot import pivot
from dgbench.reports.sheet import Sheet
from dgbench.reports.tables import build_tables
from dgbench.reports.tidy import tidy
from dgbench.reports.view import View
from dgbench.runs.record import Record
from dgbench.runs.rules import RULES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: What runs that have no score yet may come to record.
_METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "auroc", "calibration_error", "mAP", "R1", "R5", "R10")
_ONLY_AXES = ("rule", "metric", "part", "severity", "train_images")
#: A choice needs the runs of other held-out sets, so these filter after it.
_OF_THE_HELD_OUT_SET = ("target", "holdout", "sources")


@dataclass
class Report:
    title: str = "dgbench report"
    sheets: list[Sheet] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    figures: dict[str, "Figure"] = field(default_factory=dict)
    #: Papers' tables that are shown whole.
    printed: list[published.Source] = field(default_factory=list)

    @property
    def all_sheets(self) -> list[Sheet]:
        return [*self.sheets, *(source.sheet() for source in self.printed)]

    def extend(self, other: "Report") -> None:
        """A figure whose name is taken gets a number."""
        self.sheets += other.sheets
        self.facts += other.facts
        for name, figure in other.figures.items():
            self.figures[unused_name(name, self.figures)] = figure


def build_report(records: Sequence[Record], view: View, *, list_gaps: bool, order: Sequence[str] = ()) -> Report:
    """With `list_gaps`, held-out domains without a run get a column too. `order` is that of the methods."""
    records = [record for record in records if record.targets]  # target=none has nothing for a table
    if not records:
        return Report()
    check_view(records, view)
    records = filtered(records, {key: v for key, v in view.where.items() if key not in _OF_THE_HELD_OUT_SET})
    if view.choose:
        records = choose(records, view.choose, view.choose_by)
    late = {key: values for key, values in view.where.items() if key in _OF_THE_HELD_OUT_SET}
    records = filtered(records, late)
    scored = [rule for rule in RULES if any(rule in record.scores for record in records)]
    rules = (scored or ["source_val"]) if view.rule == "all" else [view.rule]
    tables = [
        table
        for rule in rules
        for metric in view.metric
        for table in build_tables(records, rule, metric, list_gaps=list_gaps and "target" not in late)
    ]
    for table in tables:
        table.rows.sort(key=lambda row: order.index(row.method) if row.method in order else len(order))
        if view.rule == "all" and "oracle" not in scored:
            table.notes.append("No run has an oracle score. eval.oracle=true records one.")
    facts = facts_of(tables, view)
    if view.baseline:
        compare([fact for fact in facts if fact["metric"] == view.metric[0]], view.baseline)
    add_oracle_gains(facts)
    if view.published:
        names = list(published.sources()) if view.published is True else view.published
        published.set_beside(facts, published.sources_named(names))
    figures = {}
    if view.plot:
        from dgbench.reports.figures import plot

        figures = plot(facts, view)
    sheets = [sheet.renamed(view.names) for sheet in pivot(facts, view)]
    return Report(sheets=sheets, facts=facts, figures=figures)


def tidy_frame(report: Report) -> pd.DataFrame:
    """What `format=csv` prints: one line per cell."""
    return tidy(report.facts, report.printed).astype({"mean": float, "std": float}).infer_objects()


def check_view(records: Sequence[Record], view: View) -> None:
    recorded = dict.fromkeys(name for record in records for score in record.scores.values() for name in score.metrics)
    metrics = [*(recorded or _METRICS), VAL_ACCURACY, SECONDS_PER_EPOCH]
    for metric in (each for each in view.metric if each not in metrics):
        raise UserError(f"No run has the metric {metric}. {suggest(metric, metrics)}")
    kinds = {(record.method, record.dataset, len(record.config["train"])): record for record in records}.values()
    keys = list(dict.fromkeys([*GROUPS, *(key for record in kinds for key in flat(record.config))]))
    for asked, valid in (
        ([*view.axes, *filter(None, [view.plot_along])], [*_ONLY_AXES, *keys]),
        (view.choose, keys[len(GROUPS) :]),
        (view.where, [*keys, *dict.fromkeys(key for record in records for key in code_settings(record))]),
    ):
        for key in (each for each in asked if each not in valid):
            raise UserError(f"No run has the key {key}. {suggest(key, valid)}")
    if len(set(view.axes)) < len(view.axes):
        raise UserError("A key is named twice in rows and columns. Name each once.")
    if view.worst and "target" not in view.axes:
        raise UserError("worst=true is a column among the held-out domains. Add target to rows or columns.")
    methods = dict.fromkeys(record.method for record in records)
    if view.baseline not in (None, View().baseline, *methods):
        raise UserError(f"baseline={view.baseline} has no run. {suggest(str(view.baseline), methods)}")
