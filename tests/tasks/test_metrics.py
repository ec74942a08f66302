import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import f1_score, recall_score, roc_auc_score

from dgbench.tasks.metrics import METRICS


def all_metrics(logits, labels):
    return {name: metric(logits, labels) for name, metric in METRICS.items()}


def test_metrics_match_values_worked_out_by_hand():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.45, 0.55]], np.float32)
    assert all_metrics(np.log(probabilities), np.array([0, 0, 0, 1])) == pytest.approx(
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


def test_auroc_is_scikit_learns_also_with_ties():
    random = np.random.default_rng(0)
    logits, labels = random.normal(0, 3, (40, 5)).astype(np.float32).repeat(5, 0), random.integers(5, size=200)
    expected = roc_auc_score(labels, softmax(logits.astype(float), 1), multi_class="ovr")
    assert all_metrics(logits, labels)["auroc"] == pytest.approx(100 * expected)


@pytest.mark.parametrize("lead", [60, 5000])
def test_a_model_that_is_too_sure_keeps_its_auroc(lead):
    labels = np.arange(30) % 3
    logits = np.eye(3, dtype=np.float32)[labels] + np.float32([0, lead, 0])
    assert all_metrics(logits, labels)["auroc"] == 100


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1, max_size=30))
def test_the_means_over_classes_are_scikit_learns_over_those_that_are_present(pairs):
    labels, said = np.array(pairs).T
    metrics = all_metrics(np.eye(5, dtype=np.float32)[said], labels)
    for name, score in (("balanced_accuracy", recall_score), ("macro_f1", f1_score)):
        assert metrics[name] == pytest.approx(100 * score(labels, said, labels=np.unique(labels), average="macro"))
