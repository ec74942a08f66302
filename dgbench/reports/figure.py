"""The look of every figure, and how it is saved. No window or pyplot state is involved."""

import io
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dgbench.common.files import write_atomically
from dgbench.reports.names import renamer

#: Okabe and Ito's colours, which colour-blind readers can tell apart, and then three of Tol's.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933", "#332288")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_CAPTION_CHARACTERS_PER_INCH = 18
_TITLE_AND_AXIS_INCHES = 0.9
_CAPTION_LINE_INCHES = 0.11
_LOOK: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "text.parse_math": False,  # a $ in a user's class name stays text
}


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def new_figure(
    rows: int = 1, columns: int = 1, panel: tuple[float, float] = (3.3, 2.5), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its rows × columns array of axes. `panel` is in inches."""
    matplotlib.rcParams.update(_LOOK)  # they are read until the figure is saved; the API puts the caller's back
    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def make_room_for_legends(figure: Figure) -> None:
    """A legend that would crowd its panel goes beside it, and the figure grows to hold it. For one row of panels."""
    panel_width, panel_height = figure.get_figwidth() / len(figure.axes), figure.get_figheight()
    for legend in filter(None, (panel.get_legend() for panel in figure.axes)):
        width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
        if width > panel_width / 2 or height > panel_height / 2:
            legend.set(loc="upper left", bbox_to_anchor=(1, 1))
            figure.set_figwidth(figure.get_figwidth() + width)
            figure.set_figheight(max(figure.get_figheight(), height + _TITLE_AND_AXIS_INCHES))


def add_caption(figure: Figure, text: str) -> None:
    """Small print under the panels, for what must travel with the picture. The figure grows to hold it."""
    lines = textwrap.wrap(text, int(figure.get_figwidth() * _CAPTION_CHARACTERS_PER_INCH))
    figure.set_figheight(figure.get_figheight() + _CAPTION_LINE_INCHES * len(lines))
    figure.supxlabel("\n".join(lines), fontsize=6.5, color="0.3", x=0.01, ha="left")


def rename_in(figure: Figure, names: Mapping[str, str]) -> Figure:
    """In its titles, legends and the labels along its x-axes."""
    rename = renamer(names)
    legends = [*figure.legends, *filter(None, (panel.get_legend() for panel in figure.axes))]
    for text in [*(panel.title for panel in figure.axes), *(text for each in legends for text in each.get_texts())]:
        text.set_text(rename(text.get_text()))
    for panel in figure.axes:
        labels = [label.get_text() for label in panel.get_xticklabels()]
        if (renamed := list(map(rename, labels))) != labels:
            panel.set_xticks(panel.get_xticks(), renamed)
    return figure


def _strip(figure: Figure) -> str:
    """Takes the small print off, and returns it. Titles stay where they tell panels apart."""
    lines = figure.get_supxlabel().splitlines()
    figure.set_figheight(figure.get_figheight() - _CAPTION_LINE_INCHES * len(lines))
    figure.supxlabel("", fontsize=1)
    if len(figure.axes) == 1:
        figure.axes[0].set_title("")
    return " ".join(lines)


def save_figure(figure: Figure, stem: Path, bare: bool = False) -> list[Path]:
    """With `bare` the figure loses its title, and its small print goes into a text file, for the paper's caption."""
    if bare:
        write_atomically(stem.with_name(f"{stem.name}.txt"), _strip(figure) + "\n")
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in ("png", "pdf")]
    for path in paths:
        content = io.BytesIO()
        undated = {"CreationDate": None} if path.suffix == ".pdf" else {}
        figure.savefig(content, format=path.suffix[1:], dpi=200, metadata=undated)
        write_atomically(path, content.getvalue())
    return paths
