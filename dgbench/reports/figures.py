"""Plots of the same facts that a table shows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dgbench.errors import UserError
from dgbench.reports.facts import Fact
from dgbench.reports.grouping import AVERAGE
from dgbench.reports.labels import as_settings, as_text
from dgbench.reports.pivot import describe
from dgbench.reports.plotting import COLOURS, MARKERS, add_caption, make_room_for_legends, new_figure
from dgbench.reports.view import View
from dgbench.runs.record import POOLED


def plot(facts: Sequence[Fact], view: View) -> dict[str, Figure]:
    """A panel for each table."""
    first = [fact for fact in facts if (fact["rule"], fact["metric"]) == (facts[0]["rule"], view.metric[0])]
    key = view.plot_along or (*view.column_keys, "target")[0]
    panels = defaultdict(list)
    for fact in first:
        if fact.mean is not None and (fact.is_summary or key == "target") and (key, fact[key]) != ("severity", POOLED):
            panels[fact.table.setup].append(fact)
    if not panels:
        return {}
    draw = _PLOTS[view.plot or "lines"]
    figure, axes = new_figure(1, len(panels), panel=(5.2 if view.plot in ("bars", "distribution") else 3.6, 2.9))
    for panel, members in zip(axes[0], panels.values(), strict=True):
        panel.set(title=members[0].table.subject, xlabel=key, ylabel=_unit(view.metric[0]))
        draw(panel, members, key, view)
    make_room_for_legends(figure)
    shown = [fact for members in panels.values() for fact in members]
    notes = dict.fromkeys(note for fact in shown if fact.cell for record in fact.cell.records for note in record.notes)
    counts = sorted({len(fact.cell.values) for fact in shown if fact.cell})
    seeds = (
        "One seed."
        if counts == [1]
        else f"{'-'.join(map(str, dict.fromkeys([counts[0], counts[-1]])))} seeds; ± is the sample deviation."
    )
    reduced = ["A reduced budget: not a reproduction."] * any(setup.budget != "paper" for setup in panels)
    add_caption(figure, " ".join([describe(shown, key == "target"), seeds, *reduced, *notes]))
    return {f"{view.plot}-{key}": figure}


def _unit(metric: str) -> str:
    return "seconds per epoch" if metric == "seconds_per_epoch" else f"{metric.replace('_', ' ')}, %"


def _series(facts: Sequence[Fact], key: str, view: View) -> tuple[dict[str, list[Fact]], list[Fact]]:
    """The swept facts by their other settings, and the baseline's lone values."""
    series = defaultdict(list)
    for fact in facts:
        others = {name: value for name, value in fact.row.varied.items() if name != key}
        series[" ".join([fact.row.method, *as_settings(others)])].append(fact)
    levels = [
        name
        for name, each in series.items()
        # One domain's score is no level for the other domains.
        if len(each) == 1 and key != "target" and (each[0][key] is None or each[0].row.method == view.baseline)
    ]
    return {name: each for name, each in series.items() if name not in levels}, [series[name][0] for name in levels]


def _level_lines(panel: Any, levels: Sequence[Fact]) -> None:
    for place, fact in enumerate(levels):
        panel.axhline(fact.mean, color="0.3", ls=("--", ":", "-.")[place % 3], lw=1, label=fact.row.label)


def _deviations(facts: Sequence[Fact]) -> list[float]:
    return [fact.cell.std if fact.cell and fact.cell.std is not None else np.nan for fact in facts]


def _require_numbers(facts: Sequence[Fact], key: str) -> list[Fact]:
    if not all(isinstance(fact[key], int | float) for fact in facts):
        raise UserError(
            f"This plot needs numbers along its axis, and {key} has others. Use plot=bars, or other columns."
        )
    return sorted(facts, key=lambda fact: fact[key])


def _lines(panel: Any, facts: Sequence[Fact], key: str, view: View) -> None:
    series, levels = _series(facts, key, view)
    for place, (name, members) in enumerate(series.items()):
        members = _require_numbers(members, key)
        style = {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)], "ms": 4}
        panel.errorbar(
            [f[key] for f in members], [f.mean for f in members], _deviations(members), capsize=2, label=name, **style
        )
        if printed := [(fact[key], fact.printed.value) for fact in members if fact.printed]:
            panel.plot(*zip(*printed, strict=True), ls=":", mfc="none", label=f"{name}, published", **style)
    ticks = sorted({fact[key] for members in series.values() for fact in members})
    if ticks and ticks[0] > 0 and ticks[-1] / ticks[0] >= 16:
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    if len(ticks) <= 12:
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    _level_lines(panel, levels)
    panel.legend()


def _bars(panel: Any, facts: Sequence[Fact], key: str, view: View) -> None:
    """They grow from the baseline, if there is one, so that a cut axis misleads nobody. Lists group by length."""
    series, levels = _series(facts, key, view)
    if key == "target":
        _bars_by_domain(panel, series, facts)
        return
    floor = (levels[0].mean or 0) if levels else 0

    def group(pair: tuple[str, Fact]) -> int | str:
        return len(pair[1][key]) if isinstance(pair[1][key], list) else pair[0]

    pairs = [(name, fact) for name, members in series.items() for fact in members]
    if all(isinstance(fact[key], list) for _, fact in pairs):
        pairs.sort(key=lambda pair: (group(pair), as_text(pair[1][key])))
    ticks: dict[float, str] = {}
    for place, (name, grouped) in enumerate(groupby(pairs, group)):
        members = [fact for _, fact in grouped]
        xs = len(ticks) + place * 0.7 + np.arange(len(members))
        heights = [(fact.mean or 0) - floor for fact in members]
        label = f"{name} {key.rpartition('.')[2]}" if isinstance(name, int) else name
        panel.bar(
            xs, heights, bottom=floor, yerr=_deviations(members), color=COLOURS[place % len(COLOURS)], label=label
        )
        ticks |= {x: _short(fact[key]) for x, fact in zip(xs, members, strict=True)}
    panel.use_sticky_edges = not levels
    _level_lines(panel, levels)
    panel.margins(y=0.08)
    _label_bars(panel, ticks, room=30)


def _bars_by_domain(panel: Any, series: dict[str, list[Fact]], facts: Sequence[Fact]) -> None:
    """Side by side within each held-out domain, and from zero."""
    domains = sorted(dict.fromkeys(fact["target"] for fact in facts), key=lambda name: name == AVERAGE)
    width = 0.8 / len(series)
    for place, (name, members) in enumerate(series.items()):
        xs = [domains.index(fact["target"]) - 0.4 + (place + 0.5) * width for fact in members]
        style = {"color": COLOURS[place % len(COLOURS)], "error_kw": {"lw": 0.8}}
        panel.bar(xs, [fact.mean for fact in members], width, yerr=_deviations(members), label=name, **style)
    _label_bars(panel, dict(enumerate(domains)), room=45)


def _label_bars(panel: Any, ticks: Mapping[float, str], room: int) -> None:
    """`room` is how many characters fit side by side."""
    names = list(ticks.values())
    panel.set_xticks(list(ticks), names, rotation=90 * (sum(map(len, names)) > room), fontsize=8)
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _short(value: Any) -> str:
    """1-3 for the list [1, 2, 3]."""
    whole = isinstance(value, list) and len(value) > 1 and all(isinstance(each, int) for each in value)
    return f"{value[0]}-{value[-1]}" if whole and value == list(range(value[0], value[-1] + 1)) else as_text(value)


def _distribution(panel: Any, facts: Sequence[Fact], key: str, view: View) -> None:
    """Each seed's distance from the mean, since the domains' levels differ far more than the seeds do."""
    several = len({fact.row.label for fact in facts}) > 1
    labels = []
    for place, fact in enumerate(facts):
        assert fact.cell is not None
        offsets = np.array(list(fact.cell.values.values())) - fact.mean
        panel.boxplot(offsets, positions=[place], widths=0.5, showfliers=False, medianprops={"color": "0.3"})
        panel.scatter(
            place + np.linspace(-0.15, 0.15, len(offsets)), offsets, s=9, color=COLOURS[place % len(COLOURS)], zorder=3
        )
        spread = "" if fact.cell.std is None else f" ± {fact.cell.std:.2f}"
        labels.append("\n".join([*[fact.row.label] * several, as_text(fact[key]), f"{fact.mean:.1f}{spread}"]))
    panel.set_xticks(range(len(facts)), labels, fontsize=8)
    panel.set_ylabel(f"{view.metric[0].replace('_', ' ')} − its mean, points")


def _timing(panel: Any, facts: Sequence[Fact], key: str, view: View) -> None:
    """With a fitted straight line, whose slope the table's notes get too."""
    for place, method in enumerate(dict.fromkeys(fact.row.method for fact in facts)):
        members = _require_numbers([fact for fact in facts if fact.row.method == method], key)
        xs, ys = np.array([[fact[key], fact.mean] for fact in members], float).T
        panel.plot(xs, ys, "o", color=COLOURS[place % len(COLOURS)], label=method)
        if len(set(xs)) > 1:
            slope, start = np.polyfit(xs, ys, 1)
            fit = f"{start:.3g} s {1000 * slope:+.3g} s per 1,000"
            panel.plot(xs, start + slope * xs, color=COLOURS[place % len(COLOURS)], lw=1, label=fit)
            members[0].table.notes.append(f"{method}: the fitted line is {fit} {key}.")
    panel.set(xlim=(0, None), ylim=(0, 1.15 * panel.get_ylim()[1]))
    panel.legend(loc="lower right")


_PLOTS: dict[str, Callable[[Any, Sequence[Fact], str, View], None]] = {
    "lines": _lines,
    "bars": _bars,
    "distribution": _distribution,
    "timing": _timing,
}
