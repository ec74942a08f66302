"""How the channels' means, and their deviations, vary together."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from dgbench.experiments.analysis.measures import Correlation, correlation
from dgbench.experiments.analysis.probe import Styles
from dgbench.reports.figure import add_caption, new_figure

#: Smaller eigenvalues are rounding errors, and would stretch the logarithmic axis.
_SMALLEST_EIGENVALUE = 1e-6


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
