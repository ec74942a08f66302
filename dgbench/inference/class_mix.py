"""Whether an adapter's labels can be believed, for images whose mix of classes nobody knows.

A batch's own statistics make every batch look like the training images. That mends a model which a new site has
pushed towards one class. It also spreads a folder that truly holds one class over all, and the two look alike.
"""

import logging

import numpy as np

from dgbench.tasks.metrics import Logits

log = logging.getLogger(__name__)

#: The share of the images by which an adapter may change the mix of the labels in any case.
_HARMLESS_SHARE = 0.1
#: In a clear cluster, the mean lead over the next class is this many deviations. Cutting one blob in two gives 1.3.
_CLEAR_LEAD = 3
_SMALLEST_CLUSTER = 8


def forces_a_mix(plain: Logits, adapted: Logits) -> bool:
    """Whether adapting changed the mix of the labels, although the images do not show that new mix."""
    before, after = (np.bincount(each.argmax(1), minlength=each.shape[1]) for each in (plain, adapted))
    if np.abs(after - before).sum() / 2 <= _HARMLESS_SHARE * len(plain):
        return False
    if after.min() < _SMALLEST_CLUSTER:
        return True
    second, first = np.partition(adapted, -2, axis=1)[:, -2:].T
    leads, labels = first - second, adapted.argmax(1)
    clusters = (leads[labels == label] for label in range(len(after)))
    return not all(cluster.mean() > _CLEAR_LEAD * cluster.std() for cluster in clusters)


def say_not_adapted(adapter: str, images: str) -> None:
    log.warning(
        "%s keep the model's own labels, since adapt=%s would force the training images' mix of classes on them. "
        "If you know that they have about that mix, set usual_mix=true.",
        *(images, adapter),
    )
