"""How far images lie from those that a model was trained on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dgbench.engine.head_inputs import watching
from dgbench.engine.trust.stored import FAMILIAR_SHARE, Trust
from dgbench.trained.model import TrainedModel

log = logging.getLogger(__name__)

#: Five times the share of the validation images that is flagged.
_ALARMING_SHARE = 0.05


@contextmanager
def measuring(model: TrainedModel) -> Iterator[list[float]]:
    """Gains a distance for each image that the model is given. It stays empty if the model has no statistics."""
    distances: list[float] = []
    if (trust := model.trust) is None:
        yield distances
        return
    with watching(model.method, lambda features, _: distances.extend(trust.distances(features).tolist())):
        yield distances


def familiarity_cells(distance: float | None, trust: Trust | None) -> dict[str, str]:
    """One image's, for a CSV."""
    if distance is None or trust is None:
        return {"distance": "", "unfamiliar": ""}
    return {"distance": f"{distance:.3g}", "unfamiliar": "yes" if distance > trust.limit else "no"}


def say_how_far(distances: np.ndarray, trust: Trust) -> None:
    flagged = int((distances > trust.limit).sum())
    log.info(
        "These images lie %.2f times as far from the training images as the validation images do (both medians). "
        "A small distance does not mean that the labels are right.",
        np.median(distances),
    )
    if flagged:
        log.log(
            logging.WARNING if flagged > _ALARMING_SHARE * len(distances) else logging.INFO,
            "%d of %d images are unlike anything in training, against %.0f%% of the validation images. They are marked "
            "unfamiliar: do not rely on their labels, however confident.",
            *(flagged, len(distances), 100 * (1 - FAMILIAR_SHARE)),
        )
