"""The first half of LP-FT: Kumar et al., "Fine-Tuning can Distort Pretrained Features", ICLR 2022."""

import logging
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from dgbench.methods import Method
from dgbench.runs.rules import merit
from dgbench.tasks.task import Task
from dgbench.training.head_inputs import head_inputs
from dgbench.training.sources import Sources

log = logging.getLogger(__name__)

#: scikit-learn's C, from the strongest decay to the weakest.
_INVERSE_STRENGTHS = np.logspace(-4, 2, 7)
_MOST_IMAGES = 20_000
_BIAS_OF_AN_ABSENT_CLASS = -20.0


@torch.no_grad()
def fit_head(method: Method, sources: Sources, task: Task, metric: str) -> None:
    """Logistic regression on the initial features, at the strength that source validation prefers."""
    train = sources.train.at_most(_MOST_IMAGES)
    log.info("  fitting the head to the features of %s images", f"{len(train):,}")
    features, val_features = (head_inputs(task, method, each) for each in (train, sources.val))
    head, fitted = method.network.head, []
    regression = LogisticRegression(max_iter=300, warm_start=True)
    for inverse_strength in _INVERSE_STRENGTHS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # training goes on from here
            regression.set_params(C=inverse_strength).fit(features.numpy(), train.labels)
        weight, bias = _as_a_head(regression, head.out_features)
        answers = (val_features @ weight.T + bias).numpy()
        score, loss = task.metrics(answers, sources.val, [metric])[metric], task.loss(answers, sources.val)
        fitted.append((merit(score, loss, sources.settings.tie_break), weight, bias))
    _, weight, bias = max(fitted, key=lambda each: each[0])  # a tie that remains goes to the stronger
    head.weight.copy_(weight)
    if head.bias is not None:
        head.bias.copy_(bias)


def _as_a_head(regression: LogisticRegression, classes: int) -> tuple[torch.Tensor, torch.Tensor]:
    rows = np.column_stack([regression.coef_, regression.intercept_])
    if len(regression.classes_) == 2:  # it then gives only the difference between the two
        rows = np.vstack([-rows, rows]) / 2
    head = torch.zeros(classes, rows.shape[1])
    head[:, -1] = _BIAS_OF_AN_ABSENT_CLASS
    head[regression.classes_] = torch.from_numpy(rows).float()
    return head[:, :-1], head[:, -1]
