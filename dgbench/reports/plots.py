"""Plots of the same cells that a table shows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dgbench.common.errors import UserError
from dgbench.reports.cells import SECONDS_PER_EPOCH, Cell, Notes, listed, value_of
from dgbench.reports.comparison import stand_ins
from dgbench.reports.figure import COLOURS, MARKERS, add_caption, colour, make_room_for_legends, new_figure
from dgbench.reports.records import as_settings, as_text, counts_steps, grouped, span, unused_name
from dgbench.reports.rows import AVERAGE, Row, Targets
from dgbench.reports.view import View
from dgbench.reports.wording import caption
from dgbench.runs.record import POOLED, Epoch

#: So that the labels of a distribution's boxes do not run into each other.
_INCHES_PER_BOX = 0.9


def plot(frame: pd.DataFrame, view: View, notes: Notes) -> dict[str, Figure]:
    """A panel for each setup, of the first metric; and unless rules are along the axis, of the first rule.

    The cells gain `x`, their place along the axis.
    """
    if frame.empty:
        return {}
    if view.plot == "curves":
        figures: dict[str, Figure] = {}
        for table in curve_tables(frame):
            figures[unused_name("curves", figures)] = learning_curves(table)
        return figures
    key, metric = view.plot_along or (*view.column_keys, "target")[0], view.metric[0]
    if key != "rule":
        frame = frame[frame.rule == frame.rule.iloc[0]]
    frame = frame[(frame.metric == metric) & (frame.n > 0)]
    if key != "target":
        frame = frame[frame.is_summary]
    if key == "severity" and key in frame:
        frame = frame[frame.severity != POOLED]
    placed = [cell | {"x": value_of(cell, key)} for cell in listed(frame)]
    panels = list(grouped(placed, lambda cell: cell["row"].setup).values())
    if not panels:
        return {}
    plots: dict[str | None, Callable[[Any, Sequence[Cell], str, View], None]]
    plots = {"lines": _lines, "bars": _bars, "distribution": _distribution, "timing": partial(_timing, notes=notes)}
    unit = "seconds per epoch" if metric == SECONDS_PER_EPOCH else f"{metric.replace('_', ' ')}, %"
    width = 5.2 if view.plot in ("bars", "distribution") else 3.6
    if view.plot == "distribution":
        width = max(width, _INCHES_PER_BOX * max(map(len, panels)))
    figure, axes = new_figure(1, len(panels), panel=(width, 2.9))
    for panel, cells in zip(axes[0], panels, strict=True):
        panel.set(title=cells[0]["row"].subject, xlabel=key, ylabel=unit)
        plots[view.plot](panel, cells, key, view)
    make_room_for_legends(figure)
    add_caption(figure, _small_print(placed, key))
    return {f"{view.plot}-{key}": figure}


def _small_print(cells: Sequence[Cell], key: str) -> str:
    seeds = span([cell["n"] for cell in cells])
    parts = [caption(cells, key == "target")]
    spread = "; ± is the sample deviation" if cells[0]["error"] == "deviation" else ""
    parts.append("One seed." if seeds == "1" else f"{seeds} seeds{spread}.")
    if any(cell["row"].setup.budget != "paper" for cell in cells):
        parts.append("A reduced budget: not a reproduction.")
    parts += dict.fromkeys(note for cell in cells for record in cell["records"] for note in record.notes)
    return " ".join(parts)


def _series(cells: Sequence[Cell], key: str, view: View) -> tuple[dict[str, list[Cell]], list[Cell]]:
    """The swept cells by their other settings, and the baseline's lone values."""

    def label(cell: Cell) -> str:
        others = {name: value for name, value in cell["row"].varied.items() if name != key}
        return " ".join([cell["row"].method, *as_settings(others)])

    series = grouped(cells, label)
    levels = [
        name
        for name, (first, *more) in series.items()
        # One domain's score is no level for the other domains.
        if not more and key != "target" and (first["x"] is None or first["row"].method == view.baseline)
    ]
    return {name: each for name, each in series.items() if name not in levels}, [series[name][0] for name in levels]


def _level_lines(panel: Any, levels: Sequence[Cell]) -> None:
    for place, cell in enumerate(levels):
        panel.axhline(cell["mean"], color="0.3", ls=("--", ":", "-.")[place % 3], lw=1, label=cell["row"].label)


def _numbers(cells: Sequence[Cell], column: str) -> np.ndarray:
    """With NaN, which is not drawn, for what a cell lacks."""
    return np.array([cell.get(column) for cell in cells], float)


def _along_numbers(cells: Sequence[Cell], key: str) -> list[Cell]:
    if not all(isinstance(cell["x"], int | float) for cell in cells):
        raise UserError(
            f"This plot needs numbers along its axis, and {key} has others. "
            f"Use plot=bars, or set plot_along to another key."
        )
    return sorted(cells, key=lambda cell: cell["x"])


def _lines(panel: Any, cells: Sequence[Cell], key: str, view: View) -> None:
    series, levels = _series(cells, key, view)
    for place, (name, members) in enumerate(series.items()):
        members = _along_numbers(members, key)
        xs, means, deviations = (_numbers(members, column) for column in ("x", "mean", "std"))
        style = {"color": colour(place), "marker": MARKERS[place % len(MARKERS)], "ms": 4}
        panel.errorbar(xs, means, deviations, capsize=2, label=name, **style)
        if printed := [(cell["x"], cell["published"]) for cell in members if cell.get("published") is not None]:
            panel.plot(*zip(*printed, strict=True), ls=":", mfc="none", label=f"{name}, published", **style)
    ticks = sorted({cell["x"] for members in series.values() for cell in members})
    if ticks and ticks[0] > 0 and ticks[-1] / ticks[0] >= 16:
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    if len(ticks) <= 12:
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    _level_lines(panel, levels)
    panel.legend()


def _bars(panel: Any, cells: Sequence[Cell], key: str, view: View) -> None:
    """They grow from the baseline, if there is one, so that a cut axis misleads nobody. Lists group by length."""
    series, levels = _series(cells, key, view)
    if key == "target":
        _bars_by_domain(panel, series, cells)
        return
    floor = levels[0]["mean"] if levels else 0
    bars = [
        cell | {"group": f"{len(cell['x'])} {key.rpartition('.')[2]}" if isinstance(cell["x"], list) else name}
        for name, members in series.items()
        for cell in members
    ]
    if all(isinstance(bar["x"], list) for bar in bars):
        bars.sort(key=lambda bar: (len(bar["x"]), as_text(bar["x"])))
    ticks: dict[float, str] = {}
    for place, (label, group) in enumerate(groupby(bars, lambda bar: bar["group"])):
        members = list(group)
        xs, heights = len(ticks) + place * 0.7 + np.arange(len(members)), _numbers(members, "mean") - floor
        panel.bar(xs, heights, bottom=floor, yerr=_numbers(members, "std"), color=colour(place), label=label)
        ticks |= {x: _short(bar["x"]) for x, bar in zip(xs, members, strict=True)}
    panel.use_sticky_edges = not levels
    _level_lines(panel, levels)
    panel.margins(y=0.08)
    _label_bars(panel, ticks, room=30)


def _bars_by_domain(panel: Any, series: dict[str, list[Cell]], cells: Sequence[Cell]) -> None:
    """Side by side within each held-out domain, and from zero."""
    domains = sorted(dict.fromkeys(cell["target"] for cell in cells), key=lambda name: name == AVERAGE)
    width = 0.8 / len(series)
    for place, (name, members) in enumerate(series.items()):
        xs = [domains.index(cell["target"]) - 0.4 + (place + 0.5) * width for cell in members]
        style = {"color": colour(place), "error_kw": {"lw": 0.8}}
        panel.bar(xs, _numbers(members, "mean"), width, yerr=_numbers(members, "std"), label=name, **style)
    _label_bars(panel, dict(enumerate(domains)), room=45)


def _label_bars(panel: Any, ticks: Mapping[float, str], room: int) -> None:
    """`room` is how many characters fit side by side."""
    names = list(ticks.values())
    panel.set_xticks(list(ticks), names, rotation=90 if sum(map(len, names)) > room else 0, fontsize=8)
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _short(value: Any) -> str:
    """1-3 for the list [1, 2, 3]."""
    whole = isinstance(value, list) and len(value) > 1 and all(isinstance(each, int) for each in value)
    return f"{value[0]}-{value[-1]}" if whole and value == list(range(value[0], value[-1] + 1)) else as_text(value)


def _distribution(panel: Any, cells: Sequence[Cell], key: str, view: View) -> None:
    """Each seed's distance from the mean, since the domains' levels differ far more than the seeds do."""
    several = len({cell["row"].label for cell in cells}) > 1
    labels = []
    for place, cell in enumerate(cells):
        offsets = np.array(list(cell["by_seed"].values())) - cell["mean"]
        panel.boxplot(offsets, positions=[place], widths=0.5, showfliers=False, medianprops={"color": "0.3"})
        panel.scatter(place + np.linspace(-0.15, 0.15, len(offsets)), offsets, s=9, color=colour(place), zorder=3)
        spread = "" if cell["std"] is None else f" ± {cell['std']:.2f}"
        label = f"{as_text(cell['x'])}\n{cell['mean']:.1f}{spread}"
        labels.append(f"{cell['row'].label}\n{label}" if several else label)
    panel.set_xticks(range(len(cells)), labels, fontsize=8)
    panel.set_ylabel(f"{view.metric[0].replace('_', ' ')} − its mean, points")


def _timing(panel: Any, cells: Sequence[Cell], key: str, view: View, notes: Notes) -> None:
    """With a fitted straight line, whose slope the table's notes get too."""
    for place, (method, own) in enumerate(grouped(cells, lambda cell: cell["row"].method).items()):
        members = _along_numbers(own, key)
        xs, ys = _numbers(members, "x"), _numbers(members, "mean")
        panel.plot(xs, ys, "o", color=colour(place), label=method)
        if len(set(xs)) > 1:
            slope, start = np.polyfit(xs, ys, 1)
            fit = f"{start:.3g} s {1000 * slope:+.3g} s per 1,000"
            panel.plot(xs, start + slope * xs, color=colour(place), lw=1, label=fit)
            notes[members[0]["table"]].append(f"{method}: the fitted line is {fit} {key}.")
    panel.set(xlim=(0, None), ylim=(0, 1.15 * panel.get_ylim()[1]))
    panel.legend(loc="lower right")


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
