"""What `dgbench analyze images=...` draws. It needs the model alone, and none of its training data."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dgbench.data.image_set import ImageSet
from dgbench.experiments.analysis.confusion_figure import confusion_pages
from dgbench.experiments.analysis.mistakes_figure import mistakes_figure
from dgbench.experiments.analysis.scores import DomainScore
from dgbench.reports.figure import save_figure

log = logging.getLogger(__name__)


def analyse_new_images(
    images: ImageSet, probabilities: np.ndarray, classes: Sequence[str], caption: str, output: Path, bare: bool
) -> None:
    predictions, scores = probabilities.argmax(1), []
    for place, domain in enumerate(images.members):
        labels, said = images.labels[images.domains == place], predictions[images.domains == place]
        scores.append(DomainScore(domain.name, True, len(labels), 100 * float(np.mean(labels == said)), labels, said))
    figures = dict(confusion_pages(scores, classes, caption))
    if mistakes := mistakes_figure(images, predictions, probabilities.max(1), classes, caption):
        figures["mistakes"] = mistakes
    else:
        log.info("The model gets all %d images right, so there are no mistakes to draw.", len(images))
    for stem, figure in figures.items():
        save_figure(figure, output / stem, bare)
        log.info("  %s", output / f"{stem}.{{png,pdf}}")
