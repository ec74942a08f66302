"""Plots of the same cells that a table shows, and the runs' learning curves."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dgbench.common.errors import UserError
from dgbench.reports.cells import Cell, Notes, number, values_of
from dgbench.reports.figure import COLOURS, MARKERS, add_caption, colour, make_room_for_legends, new_figure
from dgbench.reports.names import axis_label
from dgbench.reports.records import as_settings, as_text, counts_steps, headline, span, unit_of, unused_name
from dgbench.reports.rows import AVERAGE, Row, Targets
from dgbench.reports.view import View
from dgbench.reports.wording import caption, unit
from dgbench.runs.record import POOLED, Epoch

#: So that the labels of a distribution's boxes do not run into each other.
_INCHES_PER_BOX = 0.9
#: More would take long to draw, and could not be read.
MAX_TARGETS, MAX_ROWS = 5, 20


def plot(cells: pd.DataFrame, view: View, notes: Notes, names: Mapping[str, str]) -> dict[str, Figure]:
    """A panel for each setup, of the first metric; and unless rules are along the axis, of the first rule."""
    if cells.empty:
        return {}
    if view.plot == "curves":
        figures: dict[str, Figure] = {}
        for table in curve_tables(cells):
            figures[unused_name("curves", figures)] = learning_curves(table)
        return figures
    key, metric = view.plot_along or (*view.column_keys, "target")[0], view.metric[0]
    if key != "rule":
        cells = cells[cells.rule == cells.rule.iloc[0]]
    cells = cells[(cells.metric == metric) & (cells.n > 0)]
    if key != "target":
        cells = cells[cells.is_summary]
    if key == "severity":
        cells = cells[cells.severity != POOLED]
    if cells.empty:
        return {}
    panels = cells.assign(x=values_of(cells, key)).groupby("setup", sort=False)
    plots: dict[str | None, Callable[[Any, pd.DataFrame, str, View], None]]
    plots = {"lines": _lines, "bars": _bars, "distribution": _distribution, "timing": partial(_timing, notes=notes)}
    width = 5.2 if view.plot in ("bars", "distribution") else 3.6
    if view.plot == "distribution":
        width = max(width, _INCHES_PER_BOX * panels.size().max())
    figure, axes = new_figure(1, panels.ngroups, panel=(width, 2.9))
    for panel, (_, own) in zip(axes[0], panels, strict=True):
        labels = (key, metric) if view.names == "raw" else (axis_label(key, names), axis_label(metric, names))
        panel.set(
            title=own.subject.iloc[0].removeprefix("folder "), xlabel=labels[0], ylabel=labels[1] + unit(own, " ({})")
        )
        plots[view.plot](panel, own, key, view)
    make_room_for_legends(figure)
    add_caption(figure, _small_print(cells, key, view))
    return {f"{view.plot}-{key}": figure}


def _small_print(cells: pd.DataFrame, key: str, view: View) -> str:
    seeds, spread = span(cells.n), "; ± is the sample deviation" if view.error == "deviation" else ""
    parts = [caption(cells, key == "target"), "One seed." if seeds == "1" else f"{seeds} seeds{spread}."]
    if any(setup.budget != "paper" for setup in cells.setup):
        parts.append("A reduced budget: not a reproduction.")
    parts += dict.fromkeys(note for record in cells.records.explode() for note in record.notes)
    return " ".join(parts)


def _split_off_levels(cells: pd.DataFrame, key: str, view: View) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The swept cells, whose `series` names their other settings; and the baseline's lone values."""

    def label(row: Row) -> str:
        return " ".join([row.method, *as_settings({name: v for name, v in row.varied.items() if name != key})])

    cells = cells.assign(series=cells.row.map(label))
    is_alone = ~cells.series.duplicated(keep=False) & (key != "target")  # one domain is no level for the others
    is_level = is_alone & (cells.x.isna() | (cells.method == view.baseline))
    return cells[~is_level], cells[is_level]


def _level_lines(panel: Any, levels: pd.DataFrame) -> None:
    for place, (row, mean) in enumerate(zip(levels.row, levels["mean"], strict=True)):
        panel.axhline(mean, color="0.3", ls=("--", ":", "-.")[place % 3], lw=1, label=row.label)


def _along_numbers(cells: pd.DataFrame, key: str) -> pd.DataFrame:
    if not all(isinstance(x, int | float) for x in cells.x):
        raise UserError(
            f"This plot needs numbers along its axis, and {key} has others. "
            f"Use plot=bars, or set plot_along to another key."
        )
    return cells.astype({"x": float}).sort_values("x", kind="stable")


def _lines(panel: Any, cells: pd.DataFrame, key: str, view: View) -> None:
    swept, levels = _split_off_levels(cells, key, view)
    for place, (name, members) in enumerate(swept.groupby("series", sort=False)):
        members = _along_numbers(members, key)
        style = {"color": colour(place), "marker": MARKERS[place % len(MARKERS)], "ms": 4}
        panel.errorbar(members.x, members["mean"], members["std"], capsize=2, label=name, **style)
        if len(printed := members.dropna(subset="published")):
            panel.plot(printed.x, printed.published, ls=":", mfc="none", label=f"{name}, published", **style)
    ticks = sorted(set(swept.x))
    if ticks and ticks[0] > 0 and ticks[-1] / ticks[0] >= 16:
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    if len(ticks) <= 12:
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    _level_lines(panel, levels)
    panel.legend()


def _bars(panel: Any, cells: pd.DataFrame, key: str, view: View) -> None:
    """They grow from the baseline, if there is one, so that a cut axis misleads nobody. Lists group by length."""
    swept, levels = _split_off_levels(cells, key, view)
    if key == "target":
        _bars_by_domain(panel, swept)
        return
    floor = levels["mean"].iloc[0] if len(levels) else 0
    bars = swept.assign(turn=swept.series.factorize()[0]).sort_values("turn", kind="stable")
    lengths = bars.x.map(lambda x: len(x) if isinstance(x, list) else -1)
    bars["series"] = bars.series.where(lengths < 0, [f"{length} {key.rpartition('.')[2]}" for length in lengths])
    if (lengths >= 0).all():
        bars = bars.assign(length=lengths, text=bars.x.map(as_text)).sort_values(["length", "text"])
    ticks: dict[float, str] = {}
    for place, (_, group) in enumerate(bars.groupby((bars.series != bars.series.shift()).cumsum())):
        xs, style = len(ticks) + place * 0.7 + np.arange(len(group)), {"color": colour(place), "bottom": floor}
        panel.bar(xs, group["mean"] - floor, yerr=group["std"], label=group.series.iloc[0], **style)
        ticks |= zip(xs, map(_short, group.x), strict=True)
    panel.use_sticky_edges = levels.empty
    _level_lines(panel, levels)
    panel.margins(y=0.08)
    _label_bars(panel, ticks, room=30)


def _bars_by_domain(panel: Any, cells: pd.DataFrame) -> None:
    """Side by side within each held-out domain, and from zero."""
    domains = sorted(cells.target.unique(), key=lambda name: name == AVERAGE)
    width = 0.8 / cells.series.nunique()
    for place, (name, members) in enumerate(cells.groupby("series", sort=False)):
        xs = members.target.map(domains.index) - 0.4 + (place + 0.5) * width
        style = {"color": colour(place), "error_kw": {"lw": 0.8}}
        panel.bar(xs, members["mean"], width, yerr=members["std"], label=name, **style)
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


def _distribution(panel: Any, cells: pd.DataFrame, key: str, view: View) -> None:
    """Each seed's distance from the mean, since the domains' levels differ far more than the seeds do."""
    several, labels = len({row.label for row in cells.row}) > 1, []
    cell: Cell
    for place, cell in enumerate(cells.itertuples()):
        offsets = np.array(list(cell.by_seed.values())) - cell.mean
        panel.boxplot(offsets, positions=[place], widths=0.5, showfliers=False, medianprops={"color": "0.3"})
        panel.scatter(place + np.linspace(-0.15, 0.15, len(offsets)), offsets, s=9, color=colour(place), zorder=3)
        label = f"{as_text(cell.x)}\n{number(cell.mean, cell)}" + (
            f" ± {cell.std:.{cell.decimals + 1}f}" if cell.n > 1 else ""
        )
        labels.append(f"{cell.row.label}\n{label}" if several else label)
    panel.set_xticks(range(len(cells)), labels, fontsize=8)
    panel.set_ylabel(f"{view.metric[0].replace('_', ' ')} − its mean" + ", points" * bool(unit(cells)))


def _timing(panel: Any, cells: pd.DataFrame, key: str, view: View, notes: Notes) -> None:
    """With a fitted straight line, whose slope the table's notes get too."""
    for place, (method, own) in enumerate(cells.groupby("method", sort=False)):
        own = _along_numbers(own, key)
        panel.plot(own.x, own["mean"], "o", color=colour(place), label=method)
        if own.x.nunique() > 1:
            slope, start = np.polyfit(own.x, own["mean"], 1)
            fit = f"{start:.3g} s {1000 * slope:+.3g} s per 1,000"
            panel.plot(own.x, start + slope * own.x, color=colour(place), lw=1, label=fit)
            notes[own.table.iloc[0]].append(f"{method}: the fitted line is {fit} {key}.")
    panel.set(xlim=(0, None), ylim=(0, 1.15 * panel.get_ylim()[1]))
    panel.legend(loc="lower right")


def curve_tables(cells: pd.DataFrame) -> list[pd.DataFrame]:
    """One table of each setup. The last, since of several rules that is the oracle, whose runs record the most."""
    tables = [table for _, table in cells[~cells.is_overall.astype(bool)].groupby("table")]
    return list({(table.setup.iloc[0], headline(table.row.iloc[0].records[0])): table for table in tables}.values())


def learning_curves(table: pd.DataFrame) -> Figure:
    every_row, histories = list(table.row.unique()), _histories(table)
    rows, setup, subject = every_row[:MAX_ROWS], every_row[0].setup, every_row[0].subject
    present = setup.in_order({targets for row in every_row for targets in row.held_out})
    columns = present[:MAX_TARGETS]
    drawn = [history for row in rows for targets in columns for history in histories[row, targets]]
    clock = "step" if any(counts_steps(row.records[0]) for row in rows) else "epoch"
    metric = headline(rows[0].records[0])
    name = ", ".join(filter(None, [metric, unit_of(metric, rows[0].records[0])]))
    curves = {"train_loss": "training loss", f"val_{metric}": f"validation {name}"}
    if has_target := any(f"target_{metric}" in history[-1] for history in drawn):
        curves[f"target_{metric}"] = f"held-out {name}\n(test data)"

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

    small_print = [f"{subject}: {setup}. Means over seeds."]
    if (len(rows), len(columns)) != (len(every_row), len(present)):
        small_print.append(f"Only the first {len(rows)} rows and {len(columns)} held-out sets.")
    if any(clock not in history[-1] for history in drawn):
        small_print.append("Runs that recorded no steps are left out.")
    if has_target:
        small_print.append(f"The held-out {metric} is measured on test data, and only the oracle rule selects by it.")
        small_print += [f"For {row.label} it is at {row.stand_ins}." for row in rows if row.stand_ins]
    add_caption(figure, " ".join(small_print))
    return figure


def _histories(table: pd.DataFrame) -> dict[tuple[Row, Targets], list[list[Epoch]]]:
    # A run stands in several cells, such as its domain's and the average.
    runs = {id(run): (row, run) for row, records in zip(table.row, table.records, strict=True) for run in records}
    histories = defaultdict(list)
    for row, run in runs.values():
        if run.history:
            histories[row, tuple(run.targets)].append(run.history)
    return histories


def _mean_curve(histories: Sequence[list[Epoch]], clock: str, key: str) -> list[tuple[float, float]]:
    """At the times that every seed has, since a mean over fewer seeds would jump where one of them stopped."""
    curves = [
        {time: value for line in history if (time := line.get(clock)) and (value := line.get(key)) is not None}
        for history in histories
    ]
    curves = [curve for curve in curves if curve]
    times = set.intersection(*map(set, curves)) if curves else set()
    return [(time, fmean(curve[time] for curve in curves)) for time in sorted(times)]
