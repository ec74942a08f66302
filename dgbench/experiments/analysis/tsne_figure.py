"""t-SNE of features, by class and by domain."""

import numpy as np
from matplotlib.figure import Figure

from dgbench.experiments.analysis.captions import shortened
from dgbench.experiments.analysis.measures import perplexity, tsne
from dgbench.experiments.analysis.probe import Vectors
from dgbench.experiments.analysis.sample import Sample
from dgbench.experiments.analysis.scatter import (
    MAX_LEGEND_ENTRIES,
    domain_colours,
    domain_keys,
    key,
    legend_layout,
    palette,
    role_keys,
    scatter,
)
from dgbench.reports.figure import add_caption, new_figure

_SIDE = 3.7


def tsne_figure(features: Vectors, sample: Sample, caption: str, noun: str = "class") -> Figure:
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

    legend_height = max(legend_layout(keys, _SIDE)[1] for _, keys in panels.values())
    figure, axes = new_figure(1, 2, (_SIDE, _SIDE + legend_height))
    for panel, (title, (own, keys)) in zip(axes[0], panels.items(), strict=True):
        scatter(panel, points, sample, own)
        panel.set(title=title, xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="0.7")
        columns = legend_layout(keys, _SIDE)[0]
        panel.legend(
            handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, handletextpad=0.1, columnspacing=1
        )
    add_caption(figure, f"{reading} {sample.description} {caption}")
    return figure
