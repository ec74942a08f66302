"""One class across a dataset's domains, from the original images."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from dgbench.data.decoder import UnreadableImage
from dgbench.data.names import class_numbers, name_key
from dgbench.data.table import Domain
from dgbench.experiments.analysis.captions import of_data, shortened
from dgbench.reports.figure import add_caption, new_figure
from dgbench.training.plan import Run

_MAX_COLUMNS = 7
_MAX_DOMAINS = 42
_LONGEST_SIDE = 448


def examples_figure(run: Run) -> Figure:
    """A column of two images per domain; with many domains, a grid of one each."""
    domains = list(run.data.domains.values())[:_MAX_DOMAINS]
    bands = math.ceil(len(domains) / _MAX_COLUMNS)
    columns, each = math.ceil(len(domains) / bands), 2 if bands == 1 else 1
    side = max(1.2, min(1.5, 7.5 / columns))
    figure, axes = new_figure(bands * each, columns, (max(side, 4 / columns), side + 0.15))
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)

    shown = None if run.is_retrieval else commonest_class(domains)
    for place, domain in enumerate(domains):
        band, column = divmod(place, columns)
        panels = axes[band * each : (band + 1) * each, column]
        images = examples(domain, shown or domain.classes[domain.labels.max()], each)
        panels[0].set_title(shortened(domain.name, 18) + ("" if images else "\n(no such image)"), fontsize=8)
        for panel, image in zip(panels, images, strict=False):
            panel.imshow(image, interpolation="none")
            panel.spines[:].set(visible=True, color="0.7")
    what = f"The class {shown} in each domain" if shown else "One identity of each domain, since they share none"
    if len(domains) < len(run.data.domains):
        what += f" (the first {len(domains)} of {len(run.data.domains)})"
    add_caption(figure, f"{what}: original images, chosen at random. {of_data(run)}")
    return figure


def commonest_class(domains: Sequence[Domain]) -> str:
    """The first of those that the most domains have images of."""
    names = [domain.classes[label] for domain in domains for label in np.unique(domain.labels)]
    ((commonest, _),) = Counter(map(name_key, names)).most_common(1)
    return next(name for name in names if name_key(name) == commonest)


def examples(domain: Domain, class_name: str, count: int) -> list[Image.Image]:
    labels = class_numbers([class_name], domain.classes)
    images: list[Image.Image] = []
    for index in np.random.default_rng(0).permutation(np.flatnonzero(np.isin(domain.labels, labels))).tolist():
        try:
            images.append(domain.images.open(index))
        except UnreadableImage:
            continue
        images[-1].thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        if len(images) == count:
            break
    return images
