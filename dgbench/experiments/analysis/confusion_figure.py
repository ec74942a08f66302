"""A confusion matrix per domain."""

import logging
import math
from collections.abc import Iterator, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from dgbench.data.images import Indices
from dgbench.experiments.analysis.captions import shortened
from dgbench.experiments.analysis.scores import DomainScore
from dgbench.reports.figure import add_caption, new_figure

log = logging.getLogger(__name__)

#: Beyond this, a class would be narrower than a pixel.
MAX_CLASSES = 1000
_MOST_WITH_NUMBERS = 12
_MOST_WITH_NAMES = 70


def confusion_matrix(score: DomainScore, classes: int) -> Indices:
    """Counts, with a row per true class."""
    counts = np.zeros((classes, classes), np.int64)
    if score.labels is not None and score.predictions is not None:
        np.add.at(counts, (score.labels, score.predictions), 1)
    return counts


def confusion_pages(
    scores: Sequence[DomainScore], classes: Sequence[str], caption: str
) -> Iterator[tuple[str, Figure]]:
    """Each with its file's stem."""
    if len(classes) > MAX_CLASSES:
        log.warning("%d classes are too many for a confusion matrix; the most is %d.", len(classes), MAX_CLASSES)
        return
    for page, figure in enumerate(confusion_figures(scores, classes, caption), start=1):
        yield "confusion" if page == 1 else f"confusion-{page}", figure


def confusion_figures(scores: Sequence[DomainScore], classes: Sequence[str], caption: str) -> Iterator[Figure]:
    """Several pages, if the domains do not fit on one."""
    scores = [score for score in scores if score.images]
    few = len(classes) <= _MOST_WITH_NUMBERS
    most_columns, most_rows = (3, 4) if few else (2, 2)
    side = 2.7 if few else float(np.clip(1.4 + 0.075 * len(classes), 3.5, 6.2))
    per_page = most_columns * most_rows
    reading = "Each row is a true class, coloured in percent of its images, and grey if it has none."
    reading += " Numbers count images." if few else ""
    reading += " Classes are numbered as in predictions.npz." if len(classes) > _MOST_WITH_NAMES else ""
    reading += "" if all(score.held_out for score in scores) else " Sources are scored on their validation images."
    for start in range(0, len(scores), per_page):
        page = scores[start : start + per_page]
        rows = math.ceil(len(page) / most_columns)
        columns = math.ceil(len(page) / rows)
        figure, axes = new_figure(rows, columns, (side + 0.7 / columns, side + 0.3))
        figure.set_layout_engine("constrained", hspace=0.06)
        images = [_draw(panel, score, classes) for panel, score in zip(axes.flat, page, strict=False)]
        for unused in axes.flat[len(page) :]:
            unused.set_axis_off()
        figure.colorbar(images[0], ax=axes, shrink=0.6 / rows, fraction=0.04, pad=0.02, label="% of the true class")
        add_caption(figure, f"{reading} {caption}")
        yield figure


def _draw(panel: Axes, score: DomainScore, classes: Sequence[str]) -> AxesImage:
    counts = confusion_matrix(score, len(classes))
    totals = counts.sum(axis=1, keepdims=True)
    shares = 100 * counts / np.where(totals > 0, totals, np.nan)
    colours = matplotlib.colormaps["Blues"].with_extremes(bad="0.8")
    image = panel.imshow(shares, cmap=colours, vmin=0, vmax=100, interpolation="none", aspect="auto")
    role = "held out" if score.held_out else "validation"
    title = f"{shortened(score.name)} ({role})\n{score.accuracy:.1f}% of {score.images:,} images"
    panel.set(title=title, xlabel="Predicted", ylabel="True")
    panel.spines[:].set(visible=True, color="0.7")
    if len(classes) <= _MOST_WITH_NAMES:
        names = [shortened(name, 16) for name in classes]
        size = 7 if len(classes) <= _MOST_WITH_NUMBERS else 5
        panel.set_xticks(range(len(names)), names, fontsize=size, rotation=90 if max(map(len, names)) > 2 else 0)
        panel.set_yticks(range(len(names)), names, fontsize=size)
        panel.tick_params(length=0)
    if len(classes) <= _MOST_WITH_NUMBERS:
        size_of_numbers = min(7.0, 175 / len(classes) / len(str(counts.max())))
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 55 else "black"
            style = {"ha": "center", "va": "center", "fontsize": size_of_numbers, "color": colour, "in_layout": False}
            panel.text(column, row, str(counts[row, column]), style)
    return image
