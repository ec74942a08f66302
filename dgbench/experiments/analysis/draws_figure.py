"""What MixStyle, DSU and CSU draw from generated, correlated styles."""

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import pearsonr

from dgbench.experiments.analysis.probe import Vectors
from dgbench.experiments.analysis.scatter import key, legend_above
from dgbench.reports.figure import COLOURS, add_caption, new_figure
from dgbench.style import CSU, DSU, MixStyle
from dgbench.style.operator import statistics

_IMAGES = 500
_CORRELATION = 0.9
_MIXSTYLE_ALPHA = 0.1
_CSU_ALPHA = 0.3


def style_draws(images: int = _IMAGES) -> tuple[Vectors, dict[str, Vectors]]:
    """The two channel means of generated maps, and those of each layer's output."""
    layers = {"MixStyle": MixStyle(p=1, alpha=_MIXSTYLE_ALPHA), "DSU": DSU(p=1), "CSU": CSU(p=1, alpha=_CSU_ALPHA)}
    means = np.random.default_rng(0).multivariate_normal([0, 0], [[1, _CORRELATION], [_CORRELATION, 1]], images)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        content = torch.randn(images, 2, 4, 4)
        maps = content - content.mean((2, 3), keepdim=True) + torch.from_numpy(means).float()[:, :, None, None]
        return means, {name: statistics(layer.train()(maps))[0].numpy() for name, layer in layers.items()}


def draws_figure() -> Figure:
    original, drawn = style_draws()
    figure, axes = new_figure(1, len(drawn), (2.3, 2.7), sharex=True, sharey=True)
    reach = 1.05 * max(np.abs(each).max() for each in drawn.values())
    for panel, (name, points) in zip(axes[0], drawn.items(), strict=True):
        panel.scatter(*points.T, s=9, color=COLOURS[1], marker="x", linewidths=0.6, alpha=0.8)
        panel.scatter(*original.T, s=5, color=COLOURS[0], linewidths=0, alpha=0.6)
        panel.set(title=f"{name}: r = {_pearson(points):.2f}", xlabel="μ of channel 1")
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[-4, 0, 4], yticks=[-4, 0, 4])
    axes[0, 0].set_ylabel("μ of channel 2")
    legend_above(figure, [key(f"original: r = {_pearson(original):.2f}", COLOURS[0]), key("drawn", COLOURS[1], "x")])
    add_caption(
        figure,
        f"Generated data; no dataset, backbone or training. The channel means of {len(original)} two-channel maps are "
        f"Gaussian, and each of dgbench's layers restyles them once, as one batch (MixStyle α = {_MIXSTYLE_ALPHA}, "
        f"CSU α = {_CSU_ALPHA}). r is the correlation between the two channels.",
    )
    return figure


def _pearson(points: Vectors) -> float:
    return float(pearsonr(*points.T).statistic)
