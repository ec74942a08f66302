"""Style statistics in two dimensions, by domain."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from dgbench.experiments.analysis.probe import Styles
from dgbench.experiments.analysis.sample import Sample
from dgbench.experiments.analysis.scatter import domain_colours, domain_keys, key, legend_above, scatter
from dgbench.reports.figure import add_caption, new_figure

_PLANE = "Each point is an image's [μ; σ], on the first two principal components of the styles before alignment"
#: A few images of extreme style would otherwise set the axes, and squeeze all others into a line.
_OUTLYING_SHARE = 0.02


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
