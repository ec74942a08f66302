"""Each domain's distance from the reference style, beside its accuracy."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dgbench.experiments.analysis.captions import domain_label
from dgbench.experiments.analysis.distance_table import reference_name
from dgbench.experiments.analysis.measures import Distances
from dgbench.experiments.analysis.scatter import key, legend_above
from dgbench.experiments.analysis.scores import DomainScore
from dgbench.reports.figure import COLOURS, add_caption, new_figure

_STATE_COLOURS = {"before": COLOURS[5], "after": COLOURS[0]}
_MAX_DOMAINS = 100


def distance_figure(found: Sequence[Distances], scores: Sequence[DomainScore], metric: str, caption: str) -> Figure:
    """A row per domain: sources first, and then by the distance at the first position."""
    order = np.lexsort((found[0].before.sum(axis=1), [score.held_out for score in scores]))
    order = order[np.unique(np.linspace(0, len(order) - 1, _MAX_DOMAINS).round().astype(int))]
    shown, rows = [scores[place] for place in order], np.arange(len(order))
    columns = len(found) + 1
    figure, axes = new_figure(1, columns, (1.65 + 2 / columns, 1.0 + 0.24 * len(order)), sharey=True)
    for panel, each in zip(axes[0], found, strict=False):
        height = 0.8 / len(each.states)
        for number, (state, values) in enumerate(each.states.items()):
            centres = rows - 0.4 + (number + 0.5) * height
            panel.barh(centres, values[order].sum(axis=1), height, color=_STATE_COLOURS[state])
        panel.set(title=f"Position {each.position}", xlabel=f"Dμ + Dσ from the\n{reference_name(each)}")

    last = axes[0, -1]
    bars = last.barh(rows, [score.accuracy or 0 for score in shown], 0.8, color="0.6")
    labels = ["none" if score.accuracy is None else f"{score.accuracy:.1f}" for score in shown]
    last.bar_label(bars, labels, padding=2, fontsize=7)
    last.set(title=metric, xlabel="%", xlim=(0, 122), xticks=[0, 50, 100], ylim=(len(order) - 0.4, -0.6))
    last.set_yticks(rows, [domain_label(score.name, score.held_out) for score in shown])
    if any(each.after is not None for each in found):
        legend_above(figure, [key(f"{state} alignment", colour, "s") for state, colour in _STATE_COLOURS.items()])

    reading = (
        "Dμ is the mean over a domain's images of the Euclidean distance of μ from the reference, and Dσ likewise."
    )
    if not all(each.from_unified for each in found):
        where = " at some positions" if any(each.from_unified for each in found) else ""
        reading += f" The method has no unified style{where}, so the mean of the source domains' mean styles stands in."
    if len(order) < len(scores):
        reading += f" {len(order)} of {len(scores)} domains are shown, at even steps; the CSV file has all."
    reading += f" {metric} is on all validation images of a source, and all test images of a held-out domain."
    add_caption(figure, f"{reading} {caption}")
    return figure
