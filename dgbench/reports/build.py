"""From records and a view to a report: filter, choose, pool the seeds, compare, arrange."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pandas as pd

from dgbench.common.errors import UserError, suggest
from dgbench.reports.cells import COLUMNS, cell_frame, score_frame
from dgbench.reports.choice import choose, select_draws
from dgbench.reports.comparison import with_differences, with_oracle_gains
from dgbench.reports.costs import COSTS
from dgbench.reports.layouts import by_target, with_overall
from dgbench.reports.names import display_names
from dgbench.reports.notes import notes_and_commands
from dgbench.reports.pivot import pivot
from dgbench.reports.published import Source, with_published
from dgbench.reports.records import (
    GROUPS,
    VAL_ACCURACY,
    code_settings,
    filtered,
    flat,
    grouped,
    headline,
    unused_name,
)
from dgbench.reports.rows import by_setup, find_rows
from dgbench.reports.sheet import Sheet
from dgbench.reports.view import AUTO, View
from dgbench.runs.record import Record
from dgbench.runs.selection_rules import DOMAINBED_RULES, RULES, Oracle, SourceValidation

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
    cells: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    figures: dict[str, "Figure"] = field(default_factory=dict)
    #: Papers' tables that are shown whole.
    printed: list[Source] = field(default_factory=list)
    #: Paragraphs that open its page.
    description: str = ""
    #: Id → what its figures call it.
    names: dict[str, str] = field(default_factory=dict)
    names_are_raw: bool = False

    @property
    def all_sheets(self) -> list[Sheet]:
        sheets = [*self.sheets, *(source.sheet() for source in self.printed)]
        return [replace(sheet, names={}) for sheet in sheets] if self.names_are_raw else sheets

    def extend(self, other: "Report") -> None:
        """A figure whose name is taken gets a number."""
        self.sheets += other.sheets
        self.names |= other.names
        renumbered = other.cells.assign(table=other.cells.table + max(self.cells.table, default=-1) + 1)
        self.cells = pd.concat([self.cells.astype(object), renumbered.astype(object)], ignore_index=True)
        for name, figure in other.figures.items():
            self.figures[unused_name(name, self.figures)] = figure


def build_report(
    records: Sequence[Record],
    view: View,
    *,
    list_gaps: bool,
    order: Sequence[str] = (),
    mixes_precisions: bool = False,
    awaited: Collection[str] = (),
) -> Report:
    """With `list_gaps`, held-out domains without a run get a column too. `order` is that of the methods.

    With `mixes_precisions`, runs of several precisions share a row, and the caller says so in a note.
    Tasks that are measured in different ways never share a table.
    """
    records = [record for record in records if record.targets]  # target=none has nothing for a table
    report = Report()
    if records:
        check_view(records, view, awaited)
        records = _selected(records, view)
        tasks = list(grouped(records, headline).values())
        for alike in [each for each in tasks if _has_a_metric_of(view, each)] or tasks:
            report.extend(_report(alike, _with_the_runs_metric(view, alike), list_gaps, order, mixes_precisions))
    return report


def _has_a_metric_of(view: View, records: Sequence[Record]) -> bool:
    recorded = {name for record in records for score in record.scores.values() for name in score.metrics}
    return not recorded or not {*recorded, AUTO, VAL_ACCURACY, *COSTS}.isdisjoint(view.metric)


def _report(
    records: Sequence[Record], view: View, list_gaps: bool, order: Sequence[str], mixes_precisions: bool
) -> Report:
    scored = [rule for rule in RULES if any(rule in record.scores for record in records)]
    rules = (scored or [SourceValidation.name]) if view.rule == "all" else [view.rule]
    list_gaps = list_gaps and "target" not in view.where

    setups = by_setup(records)
    scores = score_frame(find_rows(setups, list_gaps, mixes_precisions), rules, view)
    notes, commands = notes_and_commands(scores, setups, list_gaps)
    if view.rule == "all" and Oracle.name not in scored:
        for own in notes.values():
            own.append("No run has an oracle score. eval.oracle=true records one.")

    cells = cell_frame(scores, view, order)
    if "dataset" in view.column_keys and not view.splits:
        cells = with_overall(cells, notes)
    if view.baseline and not view.splits:
        cells = with_differences(cells, _baseline(view.baseline, records), view.metric[0], notes)
    cells = with_oracle_gains(cells, view.splits, notes)
    if view.has_published_column:
        # Beside the paper's value for one α, the oracle's score at another would mislead.
        cells = cells[(cells.rule != Oracle.name) | (cells.row.map(lambda row: not row.stand_ins))]
    if view.published and not view.splits:
        cells = with_published(cells, view, notes)
    cells = cells.reindex(columns=COLUMNS)

    figures, names = {}, {} if view.names == "raw" else display_names(records) | view.names
    if view.plot:
        from dgbench.reports.figure import rename_in
        from dgbench.reports.plots import plot

        figures = {
            name: rename_in(figure, names)
            for name, figure in plot(cells[~cells.is_overall], view, notes, names).items()
        }
    # These hold on the terminal too, which otherwise shows the ids that commands take.
    everywhere = {Oracle.name: "oracle (selected on test data)"} if view.rules_share_published else {}
    everywhere |= {} if view.names == "raw" else view.names
    displayed = {name: text for name, text in names.items() if name not in everywhere}
    sheets = [
        replace(sheet.renamed(everywhere), names=displayed) for sheet in pivot(cells, view, notes, commands, names)
    ]
    return Report(sheets=sheets, cells=cells, figures=figures, names=names)


def _baseline(name: str, records: Sequence[Record]) -> str:
    """An imported sweep spells the default one as DomainBed does."""
    methods = {record.method for record in records}
    return "ERM" if name == "erm" and name not in methods and "ERM" in methods else name


def check_view(records: Sequence[Record], view: View, awaited: Collection[str] = ()) -> None:
    """`awaited` are the keys and methods that it may name although no run has them yet."""
    recorded = dict.fromkeys(name for record in records for score in record.scores.values() for name in score.metrics)
    _require("metric", view.metric, [*(recorded or _METRICS), VAL_ACCURACY, *COSTS, AUTO])
    kinds = {
        (
            record.method,
            record.dataset,
            len(record.config["train"]),
            *record.config,
            *record.config.get("adapt", ()),
            *record.config.get("arguments", ()),
        ): record
        for record in records
    }.values()
    keys = list(dict.fromkeys([*GROUPS, *(key for record in kinds for key in flat(record.config)), *awaited]))
    _require("key", [*view.axes, view.plot_along] if view.plot_along else view.axes, [*_ONLY_AXES, *keys])
    _require("key", view.choose, keys[len(GROUPS) :])
    _require("key", view.where, [*keys, *dict.fromkeys(key for record in records for key in code_settings(record))])
    if len(set(view.axes)) < len(view.axes):
        raise UserError("A key is named twice in rows and columns. Name each once.")
    if view.worst and "target" not in view.axes and "dataset" not in view.column_keys:
        raise UserError("worst=true is a column beside the domains or the datasets. Add target to rows or columns.")
    if view.ablation and view.rows != ("method",):
        raise UserError("ablation=true has a line for each method and its settings. Leave out rows.")
    methods = dict.fromkeys(record.method for record in records)
    if view.baseline not in (None, View().baseline, *methods, *awaited):
        raise UserError(f"baseline={view.baseline} has no run. {suggest(str(view.baseline), methods)}")


def _with_the_runs_metric(view: View, records: Sequence[Record]) -> View:
    selecting = {record.config["eval"]["metric"] for record in records}
    own = selecting.pop() if len(selecting) == 1 else headline(records[0])
    return view.model_copy(update={"metric": tuple(own if name == AUTO else name for name in view.metric)})


def _require(kind: str, asked: Iterable[str], valid: Sequence[str]) -> None:
    if unknown := [name for name in asked if name not in valid]:
        raise UserError(f"No run has the {kind} {unknown[0]}. {suggest(unknown[0], valid)}")


def _selected(records: Sequence[Record], view: View) -> Sequence[Record]:
    records = filtered(records, {key: v for key, v in view.where.items() if key not in _OF_THE_HELD_OUT_SET})
    if view.rule in DOMAINBED_RULES:
        records = select_draws(records, view.rule, view.choose)
    elif view.choose:
        records = choose(records, view.choose, view.choose_by)
    where = {key: values for key, values in view.where.items() if key in _OF_THE_HELD_OUT_SET}
    if "sources" in view.axes:
        records = by_target(filtered(records, {"holdout": where.pop("holdout")} if "holdout" in where else {}))
    return filtered(records, where)
