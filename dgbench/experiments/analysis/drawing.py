"""What the figures share: captions that say where they come from, and points with their legends."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dgbench.common.errors import listing
from dgbench.experiments.analysis.observing import Sample, Vectors
from dgbench.reports.figure import COLOURS
from dgbench.runs.selection_rules import RULES
from dgbench.training.plan import Run

#: More colours than this cannot be told apart, so a legend would not help.
MAX_LEGEND_ENTRIES = 24
_MOST_LABELLED_HELD_OUT = 3
_MOST_VECTOR_POINTS = 2000
_LEGEND_ROW_INCHES = 0.18


def data_caption(run: Run) -> str:
    dataset = run.settings.dataset
    place = f" ({dataset.path.name})" if dataset.path and dataset.path.name else ""
    return " ".join([f"Dataset: {dataset.name}{place}.", *run.data.table_notes])


def network_caption(run: Run) -> str:
    settings = run.settings
    height, width = settings.dataset.size
    is_pretrained = settings.backbone.weights != "none"
    weights = (
        f"pretrained weights {Path(settings.backbone.weights).name}" if is_pretrained else "random initial weights"
    )
    budget = "smoke, a test whose results mean nothing" if settings.budget == "smoke" else settings.budget
    reduced = "" if settings.budget == "paper" else f" Budget: {budget}."
    return f"Backbone: {settings.backbone.name}, from {weights}; images of {height}×{width}.{reduced}"


def training_caption(run: Run, rule: str = "source_val") -> str:
    return (
        f"Trained for {run.settings.train.length} on {listing(run.sources)}, seed {run.settings.seed}; "
        f"weights of the {RULES[rule].wording}."
    )


def run_caption(run: Run, run_id: str, rule: str = "source_val") -> str:
    setup = f"{data_caption(run)} {network_caption(run)} {training_caption(run, rule)}"
    return f"Method: {method_label(run)}, run {run_id}. {setup}"


def method_label(run: Run) -> str:
    """With its test-time options, which the run id leaves open."""
    method = run.settings.method
    options = ", ".join(f"{name} {method.options[name]}" for name in method.test_time)
    return f"{method.name} ({options})" if options else method.name


def shortened(name: str, most: int = 24) -> str:
    """A user's name on one line. Its end stays, since names often differ only there."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most - 9]}…{name[-8:]}"


def domain_label(name: str, held_out: bool) -> str:
    return f"{shortened(name)} (held out)" if held_out else shortened(name)


def palette(count: int) -> Vectors:
    if count <= len(COLOURS):
        return to_rgba_array(COLOURS[:count])
    if count <= MAX_LEGEND_ENTRIES:
        pairs = matplotlib.colormaps["tab20"](np.arange(20))
        return np.concatenate([pairs[::2], pairs[1::2], matplotlib.colormaps["tab20b"]([0, 4, 8, 12])])[:count]
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, count))


def scatter(axes: Axes, points: Vectors, sample: Sample, colours: Vectors) -> None:
    """`colours` has a row per image."""
    order = np.random.default_rng(0).permutation(len(points))  # so that no colour covers the others
    unseen = sample.held_out[sample.images.domains[order]]
    size = float(np.clip(9000 / len(points), 4, 18))
    layers = [(order[~unseen], "o", 0.0), (order[unseen], "x", 0.6)]
    for own, marker, width in sorted(layers, key=lambda layer: -len(layer[0])):
        x, y = points[own].T
        drawn = axes.scatter(x, y, c=colours[own], s=size, marker=marker, linewidths=width, alpha=0.75)
        drawn.set_rasterized(len(points) > _MOST_VECTOR_POINTS)


def domain_colours(sample: Sample) -> Vectors:
    return palette(len(sample.domains))[sample.images.domains]


def key(label: str, colour: Any, marker: str = "o") -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, markersize=5, color=colour, label=label)


def domain_keys(sample: Sample) -> list[Line2D]:
    if len(sample.domains) > MAX_LEGEND_ENTRIES:
        return role_keys()
    entries = zip(sample.domains, sample.held_out, palette(len(sample.domains)), strict=True)
    # Said once if it would lengthen many labels.
    apart = sample.held_out.sum() > _MOST_LABELLED_HELD_OUT
    keys = [key(domain_label(name, out and not apart), colour, "x" if out else "o") for name, out, colour in entries]
    return keys + role_keys() if apart else keys


def role_keys() -> list[Line2D]:
    return [key("source", "0.3"), key("held out", "0.3", "x")]


def legend_layout(keys: Sequence[Line2D], inches: float) -> tuple[int, float]:
    """The columns that fit this width, and the height that the legend then takes."""
    widest = max(len(str(each.get_label())) for each in keys)
    columns = max(1, min(len(keys), int(inches / (0.4 + 0.062 * widest))))
    rows = math.ceil(len(keys) / columns)
    return math.ceil(len(keys) / rows), _LEGEND_ROW_INCHES * rows


def legend_above(figure: Figure, keys: Sequence[Line2D]) -> None:
    columns, height = legend_layout(keys, figure.get_figwidth())
    figure.set_figheight(figure.get_figheight() + height)
    figure.legend(handles=keys, loc="outside upper center", ncols=columns, handletextpad=0.1, columnspacing=1)
