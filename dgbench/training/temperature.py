"""Temperature scaling: Guo et al., "On Calibration of Modern Neural Networks", ICML 2017."""

import math

import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

_RANGE = (0.01, 100.0)


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits that gives the least cross-entropy.

    As in Platt's scaling, n images without a mistake justify a confidence of (n + 1) / (n + 2), and not of 1.
    """
    count, classes = logits.shape
    smoothing = classes / (classes - 1) / (count + 2)

    def loss(log_temperature: float) -> float:
        scaled = logits.double() / math.exp(log_temperature)
        return F.cross_entropy(scaled, labels, label_smoothing=smoothing).item()

    return math.exp(minimize_scalar(loss, bounds=tuple(map(math.log, _RANGE)), method="bounded").x)
