"""Loss and accuracy over the course of training, for each setup."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dgbench.reports.collect.rows import Row
from dgbench.reports.collect.settings import counts_steps
from dgbench.reports.collect.setups import Targets
from dgbench.reports.plots.style import COLOURS, add_caption, colour, new_figure
from dgbench.reports.statistics.comparison import stand_ins
from dgbench.runs.record import Epoch

#: More would take long to draw, and could not be read.
MAX_TARGETS, MAX_ROWS = 5, 20
_CURVES = {"train_loss": "training loss", "val_accuracy": "validation accuracy, %"}
_ON_TEST_DATA = {"target_accuracy": "held-out accuracy, %\n(test data)"}

History = list[Epoch]


def curve_tables(cells: pd.DataFrame) -> list[pd.DataFrame]:
    """One table of each setup. The last, since of several rules that is the oracle, whose runs record the most."""
    return list({table.row.iloc[0].setup: table for _, table in cells.groupby("table")}.values())


def learning_curves(table: pd.DataFrame) -> Figure:
    every_row, histories = list(table.row.unique()), _histories(table)
    rows, setup, subject = every_row[:MAX_ROWS], every_row[0].setup, every_row[0].subject
    present = setup.in_order({targets for row in every_row for targets in row.held_out})
    columns = present[:MAX_TARGETS]
    drawn = [history for row in rows for targets in columns for history in histories[row, targets]]
    clock = "step" if any(counts_steps(row.records[0]) for row in rows) else "epoch"
    has_target = any("target_accuracy" in history[-1] for history in drawn)
    curves = _CURVES | _ON_TEST_DATA if has_target else _CURVES

    figure, axes = new_figure(len(curves), len(columns), panel=(max(2.2, 5 / len(columns)), 1.9), sharex="col")
    handles = {}
    for targets, panels in zip(columns, axes.T, strict=True):
        panels[0].set_title(f"{setup.column_name(targets)} held out")
        panels[-1].set_xlabel(clock)
        panels[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for place, row in enumerate(rows):
            for panel, key in zip(panels, curves, strict=True):
                if points := _mean_curve(histories[row, targets], clock, key):
                    style = {"ls": "-" if place < len(COLOURS) else "--", "marker": "." if len(points) < 10 else ""}
                    (handles[row.label],) = panel.plot(*zip(*points, strict=True), color=colour(place), lw=1, **style)
    for panel, label in zip(axes[:, 0], curves.values(), strict=True):
        panel.set_ylabel(label)
    legend = figure.legend(list(handles.values()), list(handles), loc="outside right upper")
    figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)

    caption = [f"{subject}: {setup}. Means over seeds."]
    if (len(rows), len(columns)) != (len(every_row), len(present)):
        caption.append(f"Only the first {len(rows)} rows and {len(columns)} held-out sets.")
    if any(clock not in history[-1] for history in drawn):
        caption.append("Runs that recorded no steps are left out.")
    if has_target:
        caption.append("The held-out accuracy is measured on test data, and only the oracle rule selects by it.")
        caption += [f"For {row.label} it is at {stand_ins(row)}." for row in rows if stand_ins(row)]
    add_caption(figure, " ".join(caption))
    return figure


def _histories(table: pd.DataFrame) -> dict[tuple[Row, Targets], list[History]]:
    # A run stands in several cells, such as its domain's and the average.
    runs = {id(run): (row, run) for row, records in zip(table.row, table.records, strict=True) for run in records}
    histories = defaultdict(list)
    for row, run in runs.values():
        if run.history:
            histories[row, tuple(run.targets)].append(run.history)
    return histories


def _mean_curve(histories: Sequence[History], clock: str, key: str) -> list[tuple[float, float]]:
    """At the times that every seed has, since a mean over fewer seeds would jump where one of them stopped."""
    curves = [
        {time: value for line in history if (time := line.get(clock)) and (value := line.get(key)) is not None}
        for history in histories
    ]
    curves = [curve for curve in curves if curve]
    times = set.intersection(*map(set, curves)) if curves else set()
    return [(time, fmean(curve[time] for curve in curves)) for time in sorted(times)]
