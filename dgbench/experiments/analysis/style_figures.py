"""Figures of what a network makes of images: their styles, how those correlate, and t-SNE of their features."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
from sklearn.decomposition import PCA

from dgbench.experiments.analysis.drawing import (
    MAX_LEGEND_ENTRIES,
    domain_colours,
    domain_keys,
    key,
    legend_above,
    legend_layout,
    palette,
    role_keys,
    scatter,
    shortened,
)
from dgbench.experiments.analysis.measures import Correlation, correlation, perplexity, tsne
from dgbench.experiments.analysis.observing import Sample, Styles, Vectors
from dgbench.reports.figure import add_caption, new_figure

_PLANE = "Each point is an image's [μ; σ], on the first two principal components of the styles before alignment"
#: A few images of extreme style would otherwise set the axes, and squeeze all others into a line.
_OUTLYING_SHARE = 0.02

#: Smaller eigenvalues are rounding errors, and would stretch the logarithmic axis.
_SMALLEST_EIGENVALUE = 1e-6

_TSNE_SIDE = 3.7


def styles_by_position(styles: Sequence[Styles], sample: Sample, caption: str) -> Figure:
    """A column per position; a second row if any position aligns."""
    aligns = any(each.after is not None for each in styles)
    panel = (max(2.5, 5 / len(styles)), 2.4)
    figure, axes = new_figure(2 if aligns else 1, len(styles), panel, sharex="col", sharey="col")
    for column, each in zip(axes.T, styles, strict=True):
        _draw_states(column, each, sample, f"Position {each.position}")
    if aligns:
        reading = f"{_PLANE}. Both rows have the same axes. Alignment at one position also acts on all later ones."
    else:
        reading = "Each point is an image's [μ; σ], on the first two principal components. Nothing is aligned here."
    return _finished(figure, styles, sample, f"{reading} {sample.description} {caption}")


def styles_by_model(models: Sequence[tuple[str, Styles]], sample: Sample, caption: str) -> Figure:
    """One position of several models, side by side. One that aligns has two panels."""
    widths = [1 if styles.after is None else 2 for _, styles in models]
    figure, axes = new_figure(1, sum(widths), (max(2.5, 5 / sum(widths)), 2.6), sharex=True, sharey=True)
    for own, (name, styles) in zip(np.split(axes[0], np.cumsum(widths)[:-1]), models, strict=True):
        _draw_states(list(own), styles, sample, name, separator="\n")
    reading = f"{_PLANE}, at position {models[0][1].position}. Each model has its own components; the scale is shared."
    reading += " A model that also aligns at earlier positions has done so in both its panels." if 2 in widths else ""
    return _finished(figure, [styles for _, styles in models], sample, f"{reading} {sample.description} {caption}")


def _draw_states(panels: Sequence[Axes], styles: Styles, sample: Sample, title: str, separator: str = ", ") -> None:
    reach = np.linalg.norm(styles.before - np.median(styles.before, axis=0), axis=1)
    typical = reach <= np.quantile(reach, 1 - _OUTLYING_SHARE, method="higher")
    plane = PCA(2, random_state=0).fit(styles.before[typical])
    states = {title: styles.before}
    if styles.after is not None:
        states = {
            f"{title}{separator}before alignment": styles.before,
            f"{title}{separator}after alignment": styles.after,
        }
    first, second = np.nan_to_num(plane.explained_variance_ratio_)
    for panel, (name, vectors) in zip(panels, states.items(), strict=False):
        points = plane.transform(vectors)
        scatter(panel, points, sample, domain_colours(sample))
        panel.ignore_existing_data_limits = True
        panel.update_datalim(points[typical])
        if styles.unified is not None:
            panel.plot(*plane.transform(styles.unified[None]).T, "k*", markersize=11, markeredgecolor="white")
        panel.set(title=name, xlabel=f"Component 1 ({first:.0%})", ylabel=f"Component 2 ({second:.0%})")
        panel.tick_params(labelbottom=True, labelleft=True)
    for unused in panels[len(states) :]:
        unused.set_axis_off()
        unused.text(0.5, 0.5, "No alignment\nat this position", ha="center", transform=unused.transAxes, color="0.4")


def _finished(figure: Figure, styles: Sequence[Styles], sample: Sample, caption: str) -> Figure:
    has_unified = any(each.unified is not None for each in styles)
    legend_above(figure, domain_keys(sample) + ([key("unified style", "black", "*")] if has_unified else []))
    add_caption(figure, f"{caption} The most outlying {_OUTLYING_SHARE:.0%} set neither components nor limits.")
    return figure


def correlation_figure(styles: Sequence[Styles], caption: str) -> Figure:
    """A row per position."""
    figure, axes = new_figure(len(styles), 3, (2.7, 2.35))
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.6")
    has_constant = False
    for row, each in zip(axes, styles, strict=True):
        found = dict(zip("μσ", map(correlation, np.split(each.before, 2, axis=1)), strict=True))
        for panel, (symbol, own) in zip(row, found.items(), strict=False):
            image = panel.imshow(own.matrix, cmap=colours, vmin=-1, vmax=1, interpolation="none")
            panel.set(title=f"Position {each.position}: correlation of {symbol}", xlabel="Channel", ylabel="Channel")
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_major_locator(MaxNLocator(5, integer=True))
            has_constant |= bool(np.isnan(own.matrix).any())
        figure.colorbar(image, cax=row[1].inset_axes((1.04, 0, 0.05, 1)), ticks=[-1, 0, 1])
        _draw_spectra(row[2], found)
    reading = "Pearson correlation between channels, over the images of all domains"
    reading += ", before alignment." if any(each.after is not None for each in styles) else "."
    reading += " Independent channels would have all eigenvalues near 1 (dotted), given many more images than channels."
    reading += " Grey channels are constant, and are left out of the spectrum." if has_constant else ""
    add_caption(figure, f"{reading} {caption}")
    return figure


def _draw_spectra(panel: Axes, found: dict[str, Correlation]) -> None:
    for (symbol, own), line in zip(found.items(), ("-", "--"), strict=True):
        shown = own.eigenvalues[own.eigenvalues > _SMALLEST_EIGENVALUE]
        panel.plot(np.arange(1, len(shown) + 1), shown, line, label=symbol)
    panel.axhline(1, color="0.5", linestyle=":", linewidth=0.8)
    panel.set(title="Eigenvalues", xlabel="Rank", yscale="log")
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    # The default labels of a logarithmic axis are mathtext, which is switched off.
    panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.yaxis.set_minor_formatter(NullFormatter())
    panel.legend()


def tsne_figure(features: Vectors, sample: Sample, caption: str, noun: str) -> Figure:
    points = tsne(features)
    present, labels = np.unique(sample.images.labels, return_inverse=True)
    colours = palette(len(present))
    reading = f"t-SNE (perplexity {perplexity(len(points))}) of the features; crosses are held-out images."
    reading += " It keeps neighbourhoods, not distances."
    if len(present) <= MAX_LEGEND_ENTRIES:
        class_keys = [key(shortened(sample.classes[each]), own) for each, own in zip(present, colours, strict=True)]
    else:
        class_keys = role_keys()
        reading += f" With {len(present):,} colours on the left, some look alike."
    panels = {f"By {noun}": (colours[labels], class_keys), "By domain": (domain_colours(sample), domain_keys(sample))}

    legend_height = max(legend_layout(keys, _TSNE_SIDE)[1] for _, keys in panels.values())
    figure, axes = new_figure(1, 2, (_TSNE_SIDE, _TSNE_SIDE + legend_height))
    for panel, (title, (own, keys)) in zip(axes[0], panels.items(), strict=True):
        scatter(panel, points, sample, own)
        panel.set(title=title, xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="0.7")
        columns = legend_layout(keys, _TSNE_SIDE)[0]
        panel.legend(
            handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, handletextpad=0.1, columnspacing=1
        )
    add_caption(figure, f"{reading} {sample.description} {caption}")
    return figure
