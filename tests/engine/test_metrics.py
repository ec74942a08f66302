import numpy as np
import pytest

from dgbench.engine.tasks.metrics import all_metrics


def test_metrics_match_values_worked_out_by_hand():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.45, 0.55]], np.float32)
    assert all_metrics(probabilities, np.array([0, 0, 0, 1])) == pytest.approx(
        {
            "accuracy": 75,
            "balanced_accuracy": 100 * (2 / 3 + 1) / 2,
            "macro_f1": 100 * (4 / 5 + 2 / 3) / 2,
            "auroc": 100 * 2 / 3,
            "calibration_error": 100 * (2 * 0.1 + 0.7 + 0.45) / 4,
        },
        rel=1e-5,
    )


def test_auroc_is_undefined_for_one_class():
    assert all_metrics(np.array([[0.9, 0.1], [0.2, 0.8]], np.float32), np.array([0, 0]))["auroc"] is None


def test_a_class_that_the_network_lacks_counts_as_wrong():
    metrics = all_metrics(np.array([[0.9, 0.1], [0.2, 0.8]], np.float32), np.array([0, 2]))
    assert (metrics["accuracy"], metrics["balanced_accuracy"]) == (50, 50)
