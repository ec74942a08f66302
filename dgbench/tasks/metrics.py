"""Measures of a classifier in percent, from its logits for each image."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dgbench.data.images import Indices, Mask
from dgbench.tasks.base import Answers

CALIBRATION_BINS = 15
_TEMPERATURES = (0.01, 100.0)
_QUANTILE = 0.975


def probabilities_of(logits: Answers) -> NDArray[np.float32]:
    import torch

    return torch.from_numpy(logits).softmax(-1).numpy()


def accuracy(logits: Answers, labels: Indices) -> float:
    return 100 * float(np.mean(logits.argmax(1) == labels))


def balanced_accuracy(logits: Answers, labels: Indices) -> float:
    """Like the next two, a mean over the classes that `labels` holds."""
    hits, true, _ = _counts(logits, labels)
    return 100 * float(np.mean(hits / true))


def macro_f1(logits: Answers, labels: Indices) -> float:
    hits, true, said = _counts(logits, labels)
    return 100 * float(np.mean(2 * hits / (true + said)))


def _counts(logits: Answers, labels: Indices) -> list[Indices]:
    """For each class that `labels` holds: its images that are named rightly, all its images, and those named so."""
    said, present = logits.argmax(1), np.unique(labels)
    return [np.bincount(each, minlength=present[-1] + 1)[present] for each in (labels[said == labels], labels, said)]


def auroc(logits: Answers, labels: Indices) -> float | None:
    """Each class against the rest. Log-odds rank as probabilities do, but never round to a tie at 0 or 1."""
    import torch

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

    return 100 * float(np.mean([area_under_curve(log_odds(label), labels == label) for label in known]))


def area_under_curve(scores: NDArray[np.floating], positive: Mask) -> float:
    """The chance that a positive scores above a negative. A tie counts as a half."""
    positives, negatives = scores[positive], np.sort(scores[~positive])
    below, not_above = negatives.searchsorted(positives, "left"), negatives.searchsorted(positives, "right")
    return float(np.mean(below + not_above)) / 2 / len(negatives)


def calibration_error(logits: Answers, labels: Indices) -> float:
    """The expected gap between confidence and accuracy, over equal bins of confidence."""
    confidence = probabilities_of(logits).max(1)
    bins = np.ceil(confidence * CALIBRATION_BINS).astype(np.int64)
    gaps = np.bincount(bins, weights=confidence - (logits.argmax(1) == labels))
    return 100 * float(np.abs(gaps).sum() / len(labels))


METRICS: dict[str, Callable[[Answers, Indices], float | None]] = {
    metric.__name__: metric for metric in (accuracy, balanced_accuracy, macro_f1, auroc, calibration_error)
}


def accuracy_interval(right: Mask, groups: Indices | None = None) -> tuple[float, float]:
    """Wilson's 95% interval, in percent. Images of one group, such as a patient's, tell less than as many others."""
    from scipy import stats

    share, count, z = float(right.mean()), float(len(right)), stats.norm.ppf(_QUANTILE)
    if groups is not None:
        _, places = np.unique(groups, return_inverse=True)
        residuals = np.bincount(places, weights=right - share)
        if len(residuals) == 1:
            return 0.0, 100.0
        variance = (residuals**2).sum() / count**2 * len(residuals) / (len(residuals) - 1)
        # As many independent images would give this variance. Without any to measure, each group counts as one.
        count = min(count, share * (1 - share) / variance) if variance > 1e-18 else len(residuals)
        z = stats.t.ppf(_QUANTILE, len(residuals) - 1)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return 100 * max(0.0, float(centre - half)), 100 * min(1.0, float(centre + half))


def fit_temperature(logits: Answers, labels: Indices) -> float:
    """The divisor that gives the least cross-entropy: Guo et al., "On Calibration of Modern Neural Networks", 2017.

    As in Platt's scaling, n images without a mistake justify a confidence of (n + 1) / (n + 2), and not of 1.
    """
    import torch
    from scipy.optimize import minimize_scalar

    count, classes = logits.shape
    smoothing = classes / (classes - 1) / (count + 2)
    exact, true = torch.from_numpy(logits).double(), torch.from_numpy(labels)

    def loss(log_temperature: float) -> float:
        scaled = exact / math.exp(log_temperature)
        return torch.nn.functional.cross_entropy(scaled, true, label_smoothing=smoothing).item()

    return math.exp(minimize_scalar(loss, bounds=tuple(map(math.log, _TEMPERATURES)), method="bounded").x)
