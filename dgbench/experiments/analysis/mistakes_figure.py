"""The images that a model gets wrong with the most confidence. Wrong labels and shortcuts show here first."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.data.names import readable
from dgbench.experiments.analysis.captions import shortened
from dgbench.reports.figure import add_caption, new_figure

_MOST, _COLUMNS = 24, 6


def mistakes_figure(
    images: ImageSet, predictions: Indices, confidence: np.ndarray, classes: Sequence[str], caption: str
) -> Figure | None:
    """None if there is no mistake."""
    wrong = np.flatnonzero(predictions != images.labels)
    if not len(wrong):
        return None
    shown = wrong[np.argsort(-confidence[wrong], kind="stable")][:_MOST]
    figure, axes = new_figure(math.ceil(len(shown) / _COLUMNS), _COLUMNS, (1.45, 2.2))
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
