"""Metrics in percent, from per-image class probabilities."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score, recall_score, roc_auc_score

from dgbench.data.images.sources import Indices
from dgbench.runs.record import Metrics

Probabilities = NDArray[np.float32]

CALIBRATION_BINS = 15


def accuracy(probabilities: Probabilities, labels: Indices) -> float:
    return 100 * float(np.mean(probabilities.argmax(1) == labels))


def balanced_accuracy(probabilities: Probabilities, labels: Indices) -> float:
    """Like the next two, a mean over the classes that `labels` holds."""
    return 100 * float(recall_score(labels, probabilities.argmax(1), labels=np.unique(labels), average="macro"))


def macro_f1(probabilities: Probabilities, labels: Indices) -> float:
    return 100 * float(f1_score(labels, probabilities.argmax(1), labels=np.unique(labels), average="macro"))


def auroc(probabilities: Probabilities, labels: Indices) -> float | None:
    """Each class against the rest."""
    present = np.unique(labels)
    known = present[present < probabilities.shape[1]]
    if len(present) < 2 or not len(known):
        return None
    return 100 * float(np.mean([roc_auc_score(labels == label, probabilities[:, label]) for label in known]))


def calibration_error(probabilities: Probabilities, labels: Indices) -> float:
    """The expected gap between confidence and accuracy, over equal bins of confidence."""
    confidence = probabilities.max(1)
    bins = np.ceil(confidence * CALIBRATION_BINS).astype(np.int64)
    gaps = np.bincount(bins, weights=confidence - (probabilities.argmax(1) == labels))
    return 100 * float(np.abs(gaps).sum() / len(labels))


METRICS: dict[str, Callable[[Probabilities, Indices], float | None]] = {
    metric.__name__: metric for metric in (accuracy, balanced_accuracy, macro_f1, auroc, calibration_error)
}


def all_metrics(probabilities: Probabilities, labels: Indices, names: Iterable[str] | None = None) -> Metrics:
    return {name: METRICS[name](probabilities, labels) for name in names or METRICS}
