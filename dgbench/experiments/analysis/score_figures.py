"""Figures of how a model does: each domain's score beside its distance, confusion matrices, and mistakes."""

import logging
import math
from collections.abc import Iterator, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from dgbench.common.text import csv_text, show, table
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.data.names import readable
from dgbench.experiments.analysis.drawing import domain_label, key, legend_above, shortened
from dgbench.experiments.analysis.measures import Distances, DomainScore
from dgbench.reports.figure import COLOURS, add_caption, new_figure
from dgbench.tasks import Answers
from dgbench.tasks.metrics import probabilities_of

log = logging.getLogger(__name__)

_STATE_COLOURS = {"before": COLOURS[5], "after": COLOURS[0]}
_MAX_DOMAINS = 100

_CSV_COLUMNS = ("domain", "role", "position", "reference", "state", "d_mu", "d_sigma", "distance", "accuracy", "images")


#: Beyond this, a class would be narrower than a pixel.
_MAX_CLASSES = 1000
_MOST_WITH_NUMBERS = 12
_MOST_WITH_NAMES = 70

_MOST_MISTAKES, _MISTAKES_PER_ROW = 24, 6


def distance_figure(
    found: Sequence[Distances], scores: Sequence[DomainScore], metric: str, in_percent: bool, caption: str
) -> Figure:
    """A row per domain: sources first, and then by the distance at the first position."""
    order = np.lexsort((found[0].before.sum(axis=1), [domain.held_out for domain in scores]))
    order = order[np.unique(np.linspace(0, len(order) - 1, _MAX_DOMAINS).round().astype(int))]
    shown, rows = [scores[place] for place in order], np.arange(len(order))
    columns = len(found) + 1
    figure, axes = new_figure(1, columns, (1.65 + 2 / columns, 1.0 + 0.24 * len(order)), sharey=True)
    for panel, each in zip(axes[0], found, strict=False):
        height = 0.8 / len(each.states)
        for number, (state, values) in enumerate(each.states.items()):
            centres = rows - 0.4 + (number + 0.5) * height
            panel.barh(centres, values[order].sum(axis=1), height, color=_STATE_COLOURS[state])
        panel.set(title=f"Position {each.position}", xlabel=f"Dμ + Dσ from the\n{_reference_name(each)}")

    last = axes[0, -1]
    bars = last.barh(rows, [domain.score or 0 for domain in shown], 0.8, color="0.6")
    labels = ["none" if domain.score is None else f"{domain.score:.1f}" for domain in shown]
    last.bar_label(bars, labels, padding=2, fontsize=7)
    last.set(title=metric, ylim=(len(order) - 0.4, -0.6))
    if in_percent:
        last.set(xlabel="%", xlim=(0, 122), xticks=[0, 50, 100])
    last.set_yticks(rows, [domain_label(domain.name, domain.held_out) for domain in shown])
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


def _reference_name(distances: Distances) -> str:
    return "unified style" if distances.from_unified else "sources' mean style"


def distances_csv(found: Sequence[Distances], scores: Sequence[DomainScore]) -> str:
    """A row per domain, position and state. `scores` is in the order of the distances' rows."""
    rows: list[Sequence[object]] = [_CSV_COLUMNS]
    for place, domain in enumerate(scores):
        for each in found:
            for state, values in each.states.items():
                d_mu, d_sigma = values[place].tolist()
                which = domain.name, _role(domain), each.position, _reference_name(each), state
                rows.append([*which, d_mu, d_sigma, d_mu + d_sigma, domain.score, domain.images])
    return csv_text(rows)


def print_distances(found: Sequence[Distances], scores: Sequence[DomainScore], metric: str) -> None:
    rows = [["Domain", "Role", *(f"Position {each.position}" for each in found), metric]]
    for place, domain in enumerate(scores):
        cells = [" → ".join(f"{values[place].sum():.2f}" for values in each.states.values()) for each in found]
        rows.append([domain.name, _role(domain), *cells, "none" if domain.score is None else f"{domain.score:.1f}"])
    arrows = " (before → after alignment)" if any(each.after is not None for each in found) else ""
    references = [f"the {_reference_name(each)} at position {each.position}" for each in found]
    if len({each.from_unified for each in found}) == 1:
        references = [f"the {_reference_name(found[0])}"]
    show(f"Dμ + Dσ from {', '.join(references)}{arrows}\n\n{table(rows, numbers=True)}")


def _role(domain: DomainScore) -> str:
    return "held out" if domain.held_out else "source"


def _confusion_matrix(domain: DomainScore, classes: int) -> Indices:
    """Counts, with a row per true class."""
    counts = np.zeros((classes, classes), np.int64)
    if domain.labels is not None and domain.predictions is not None:
        np.add.at(counts, (domain.labels, domain.predictions), 1)
    return counts


def confusion_pages(
    scores: Sequence[DomainScore], classes: Sequence[str], caption: str
) -> Iterator[tuple[str, Figure]]:
    """Each with its file's stem. There are several if the domains do not fit on one."""
    if len(classes) > _MAX_CLASSES:
        log.warning("%d classes are too many for a confusion matrix; the most is %d.", len(classes), _MAX_CLASSES)
        return
    scores = [domain for domain in scores if domain.images]
    few = len(classes) <= _MOST_WITH_NUMBERS
    most_columns, most_rows = (3, 4) if few else (2, 2)
    side = 2.7 if few else float(np.clip(1.4 + 0.075 * len(classes), 3.5, 6.2))
    per_page = most_columns * most_rows
    reading = "Each row is a true class, coloured in percent of its images, and grey if it has none."
    reading += " Numbers count images." if few else ""
    reading += " Classes are numbered as in predictions.npz." if len(classes) > _MOST_WITH_NAMES else ""
    reading += "" if all(domain.held_out for domain in scores) else " Sources are scored on their validation images."
    for start in range(0, len(scores), per_page):
        page = scores[start : start + per_page]
        rows = math.ceil(len(page) / most_columns)
        columns = math.ceil(len(page) / rows)
        figure, axes = new_figure(rows, columns, (side + 0.7 / columns, side + 0.3))
        figure.set_layout_engine("constrained", hspace=0.06)
        images = [_draw_confusion(panel, domain, classes) for panel, domain in zip(axes.flat, page, strict=False)]
        for unused in axes.flat[len(page) :]:
            unused.set_axis_off()
        figure.colorbar(images[0], ax=axes, shrink=0.6 / rows, fraction=0.04, pad=0.02, label="% of the true class")
        add_caption(figure, f"{reading} {caption}")
        yield f"confusion-{start // per_page + 1}" if start else "confusion", figure


def _draw_confusion(panel: Axes, domain: DomainScore, classes: Sequence[str]) -> AxesImage:
    counts = _confusion_matrix(domain, len(classes))
    totals = counts.sum(axis=1, keepdims=True)
    shares = 100 * counts / np.where(totals > 0, totals, np.nan)
    colours = matplotlib.colormaps["Blues"].with_extremes(bad="0.8")
    image = panel.imshow(shares, cmap=colours, vmin=0, vmax=100, interpolation="none", aspect="auto")
    role = "held out" if domain.held_out else "validation"
    title = f"{shortened(domain.name)} ({role})\n{counts.trace() / counts.sum():.1%} of {domain.images:,} images"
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


def mistakes_figure(images: ImageSet, answers: Answers, classes: Sequence[str], caption: str) -> Figure | None:
    """The most confident ones, where wrong labels and shortcuts show first. None if there is no mistake."""
    predictions, confidence = answers.argmax(1), probabilities_of(answers).max(1)
    wrong = np.flatnonzero(predictions != images.labels)
    if not len(wrong):
        return None
    shown = wrong[np.argsort(-confidence[wrong], kind="stable")][:_MOST_MISTAKES]
    figure, axes = new_figure(math.ceil(len(shown) / _MISTAKES_PER_ROW), _MISTAKES_PER_ROW, (1.45, 2.2))
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)
    for panel, index, pixels, name in zip(
        axes.flat, shown, images.gather(shown), images.take(shown).names(), strict=False
    ):
        said, label = (shortened(classes[each[index]], 16) for each in (predictions, images.labels))
        panel.imshow(pixels, interpolation="none")
        panel.spines[:].set(visible=True, color="0.7")
        panel.set_title(f"said {said}, {confidence[index]:.0%}\nis {label}", fontsize=7)
        file = readable(name).rpartition("/")[2]
        panel.set_xlabel(f"{shortened(images.members[images.domains[index]].name)}\n{shortened(file)}", fontsize=6)
    count = f"The {len(shown)} most confident of {len(wrong):,} mistakes in {len(images):,} images"
    add_caption(figure, f"{count}, as the network sees them. {caption}")
    return figure
