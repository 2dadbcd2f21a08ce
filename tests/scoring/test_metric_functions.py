from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from stacking.scoring.metric_functions import compute_confusion_matrix
from stacking.scoring.metrics import get_metric

ROW_COUNT = 300


@pytest.fixture
def samples(rng):
    """Return pairs of labels and predictions, by the kind of prediction."""
    probabilities = rng.random(ROW_COUNT)
    binary_labels = (rng.random(ROW_COUNT) < probabilities).astype(float)
    class_codes = rng.integers(4, size=ROW_COUNT).astype(float)
    predicted_codes = np.where(probabilities < 0.6, class_codes, rng.integers(4, size=ROW_COUNT))
    values = rng.gamma(2, 2, ROW_COUNT)
    predicted_values = values * rng.uniform(0.5, 2, ROW_COUNT)
    return {
        "probability": (binary_labels, probabilities),
        "class_probabilities": (class_codes, rng.dirichlet(np.ones(4), ROW_COUNT)),
        "binary_label": (binary_labels, probabilities.round()),
        "multiclass_label": (class_codes, predicted_codes),
        "value": (values, predicted_values),
        "count": (class_codes, predicted_values),
    }


def compute_gini_from_auc(y_true, y_pred, sample_weight):
    return 2 * sklearn_metrics.roc_auc_score(y_true, y_pred, sample_weight=sample_weight) - 1


def compute_fpr_from_recall(y_true, y_pred, sample_weight):
    return 1 - sklearn_metrics.recall_score(1 - y_true, 1 - y_pred, sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("name", "sample_name", "oracle"),
    [
        ("log_loss", "probability", sklearn_metrics.log_loss),
        ("log_loss", "class_probabilities", sklearn_metrics.log_loss),
        ("auc", "probability", sklearn_metrics.roc_auc_score),
        ("auc", "class_probabilities", partial(sklearn_metrics.roc_auc_score, multi_class="ovr")),
        ("gini", "probability", compute_gini_from_auc),
        ("f1", "binary_label", sklearn_metrics.f1_score),
        ("f1", "multiclass_label", partial(sklearn_metrics.f1_score, average="macro")),
        ("tpr", "binary_label", sklearn_metrics.recall_score),
        ("tnr", "binary_label", partial(sklearn_metrics.recall_score, pos_label=0)),
        ("fpr", "binary_label", compute_fpr_from_recall),
        ("precision", "binary_label", sklearn_metrics.precision_score),
        ("accuracy", "multiclass_label", sklearn_metrics.accuracy_score),
        ("mcc", "multiclass_label", sklearn_metrics.matthews_corrcoef),
        ("balanced_accuracy", "multiclass_label", sklearn_metrics.balanced_accuracy_score),
        (
            "qwk",
            "multiclass_label",
            partial(sklearn_metrics.cohen_kappa_score, weights="quadratic"),
        ),
        ("mse", "value", sklearn_metrics.mean_squared_error),
        ("rmse", "value", sklearn_metrics.root_mean_squared_error),
        ("rmsle", "value", sklearn_metrics.root_mean_squared_log_error),
        ("mae", "value", sklearn_metrics.mean_absolute_error),
        ("poisson", "count", sklearn_metrics.mean_poisson_deviance),
        ("gamma", "value", sklearn_metrics.mean_gamma_deviance),
        ("tweedie:1.3", "count", partial(sklearn_metrics.mean_tweedie_deviance, power=1.3)),
    ],
)
def test_weighted_metric_matches_sklearn(name, sample_name, oracle, samples, rng):
    y_true, y_pred = samples[sample_name]
    weight = rng.uniform(0.5, 2, ROW_COUNT)
    expected = oracle(y_true, y_pred, sample_weight=weight)
    assert get_metric(name)(y_true, y_pred, weight) == pytest.approx(expected)


def test_squared_correlation_matches_numpy(samples):
    y_true, y_pred = samples["value"]
    score = get_metric("squared_correlation")(y_true, y_pred, np.ones(ROW_COUNT))
    assert score == pytest.approx(np.corrcoef(y_true, y_pred)[0, 1] ** 2)


def test_map_at_k_averages_reciprocal_ranks_up_to_k():
    probabilities = np.array([[0.5, 0.3, 0.2]] * 3)
    score = get_metric("map@2")(np.arange(3), probabilities, np.ones(3))
    assert score == pytest.approx((1 + 1 / 2 + 0) / 3)


def test_cost_distinguishes_false_negatives_from_false_positives():
    y_true = np.array([1, 1, 0, 1])
    y_pred = np.array([0, 0, 1, 1])
    assert get_metric("cost:5:1")(y_true, y_pred, np.ones(4)) == (5 + 5 + 1 + 0) / 4


def test_confusion_matrix_skips_unknown_classes():
    y_true = np.array([0, 1, -1, 1])
    y_pred = np.array([1, 1, 0, -1])
    confusion = compute_confusion_matrix(y_true, y_pred, np.array([2.0, 3.0, 5.0, 7.0]))
    assert confusion.tolist() == [[0, 2], [0, 3]]
