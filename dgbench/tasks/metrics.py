"""Metrics in percent, from per-image logits."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import f1_score, recall_score

from dgbench.data.images import Indices, Mask
from dgbench.runs.record import Metrics

Logits = NDArray[np.float32]

CALIBRATION_BINS = 15


def probabilities_of(logits: Logits) -> NDArray[np.float32]:
    return torch.from_numpy(logits).softmax(1).numpy()


def accuracy(logits: Logits, labels: Indices) -> float:
    return 100 * float(np.mean(logits.argmax(1) == labels))


def balanced_accuracy(logits: Logits, labels: Indices) -> float:
    """Like the next two, a mean over the classes that `labels` holds."""
    return 100 * float(recall_score(labels, logits.argmax(1), labels=np.unique(labels), average="macro"))


def macro_f1(logits: Logits, labels: Indices) -> float:
    return 100 * float(f1_score(labels, logits.argmax(1), labels=np.unique(labels), average="macro"))


def auroc(logits: Logits, labels: Indices) -> float | None:
    """Each class against the rest. Log-odds rank as probabilities do, but never round to a tie at 0 or 1."""
    present = np.unique(labels)
    known = present[present < logits.shape[1]]
    if len(present) < 2 or not len(known):
        return None
    top, lower = logits.argmax(1), logits.copy()
    lower[np.arange(len(logits)), top] = -np.inf
    # Logarithms of sums of exponentials: of all classes but each image's top one, and of all.
    below_top = torch.from_numpy(lower).logsumexp(1).double().numpy()
    total = np.logaddexp(logits.max(1), below_top)

    def log_odds(label: int) -> np.ndarray:
        own, is_top = logits[:, label], top == label
        share = np.exp(np.where(is_top, -np.inf, own - total))  # at most a half, so 1 - share is exact enough
        return own - np.where(is_top, below_top, total + np.log1p(-share))

    return 100 * float(np.mean([_area(log_odds(label), labels == label) for label in known]))


def _area(scores: NDArray[np.float64], positive: Mask) -> float:
    """The chance that a positive scores above a negative. A tie counts as a half."""
    positives, negatives = scores[positive], np.sort(scores[~positive])
    below, not_above = negatives.searchsorted(positives, "left"), negatives.searchsorted(positives, "right")
    return float(np.mean(below + not_above)) / 2 / len(negatives)


def calibration_error(logits: Logits, labels: Indices) -> float:
    """The expected gap between confidence and accuracy, over equal bins of confidence."""
    confidence = probabilities_of(logits).max(1)
    bins = np.ceil(confidence * CALIBRATION_BINS).astype(np.int64)
    gaps = np.bincount(bins, weights=confidence - (logits.argmax(1) == labels))
    return 100 * float(np.abs(gaps).sum() / len(labels))


METRICS: dict[str, Callable[[Logits, Indices], float | None]] = {
    metric.__name__: metric for metric in (accuracy, balanced_accuracy, macro_f1, auroc, calibration_error)
}


def all_metrics(logits: Logits, labels: Indices, names: Iterable[str] | None = None) -> Metrics:
    return {name: METRICS[name](logits, labels) for name in names or METRICS}
