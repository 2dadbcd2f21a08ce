from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from stacking import Metric, StackingError
from stacking.scoring.builtin_metrics import SCORER_NAMES
from stacking.scoring.metrics import get_metric
from stacking.scoring.targets import describe_targets

ROW_COUNT = 200
NAMES = [*SCORER_NAMES, "average_precision", "r2"]
BINARY_NAMES = ["roc_auc", "recall", "jaccard"]


def list_cases():
    for name in NAMES:
        if get_metric(name).reads == "value":
            yield name, 0
            continue
        yield name, 2
        if name not in BINARY_NAMES:
            yield name, 4


@pytest.mark.parametrize(("name", "class_count"), list(list_cases()))
def test_scorer_name_matches_sklearn_in_value_and_direction(name, class_count, rng):
    features = rng.normal(size=(ROW_COUNT, 1)).round(1)  # rounding ties the predictions
    signal = features[:, 0] + rng.normal(size=ROW_COUNT)
    weight = rng.uniform(0.5, 2, ROW_COUNT)
    if "ovo" in name:  # scikit-learn rejects weights here
        weight = np.ones(ROW_COUNT)
    metric = get_metric(name)
    if class_count:
        y_true = np.digitize(signal, [-1, 0.5, 1.5][: class_count - 1])
        estimator = GaussianNB().fit(features, y_true)
    else:
        y_true = signal + 10
        estimator = LinearRegression().fit(features, y_true)
    y_pred = estimator.predict(features).astype(float)
    if metric.reads == "probability":
        y_pred = estimator.predict_proba(features)
        if class_count == 2:
            y_pred = y_pred[:, 1]
    keywords = {} if "ovo" in name else {"sample_weight": weight}
    expected = sklearn_metrics.get_scorer(name)(estimator, features, y_true, **keywords)
    score = metric(y_true.astype(float), y_pred, weight)
    assert (score if metric.higher_is_better else -score) == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES)
def test_scorer_name_resolves_to_metric_that_its_own_name_finds(name):
    metric = get_metric(name)
    assert get_metric(metric.name).name == metric.name


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("auc", sklearn_metrics.roc_auc_score),
        ("average_precision", sklearn_metrics.average_precision_score),
    ],
)
@pytest.mark.parametrize("distinct_count", [1, 3, 10_000])
def test_rank_metric_matches_sklearn_with_ties_and_zero_weights(name, oracle, distinct_count, rng):
    y_true = rng.integers(2, size=ROW_COUNT).astype(float)
    scores = rng.integers(distinct_count, size=ROW_COUNT).astype(float)
    weight = rng.integers(3, size=ROW_COUNT) / 3
    weight[scores.argmax()] = 0
    expected = oracle(y_true, scores, sample_weight=weight)
    assert get_metric(name)(y_true, scores, weight) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["auc", "average_precision", "r2"])
def test_metric_is_nan_for_constant_labels(name):
    assert np.isnan(get_metric(name)(np.zeros(3), np.array([0.1, 0.2, 0.3]), np.ones(3)))


def test_median_absolute_error_averages_the_middle_pair():
    metric = get_metric("neg_median_absolute_error")
    assert metric(np.zeros(4), np.array([1.0, 2, 4, 9]), np.ones(4)) == 3


def test_mape_baseline_is_the_best_constant(rng):
    y_true = rng.lognormal(size=50)
    weight = rng.uniform(0.5, 2, 50)
    compute_error = partial(sklearn_metrics.mean_absolute_percentage_error, sample_weight=weight)
    expected = min(y_true, key=lambda value: compute_error(y_true, np.full(50, value)))
    assert get_metric("mape").best_constant(y_true, weight) == expected


def test_mape_rejects_zero_labels():
    table = pl.DataFrame({"y": [0.0, 1.5, 2.5]})
    with pytest.raises(StackingError, match="is 0 in 1 row"):
        describe_targets(table, ["y"], metric=get_metric("mape"))


@pytest.mark.parametrize("name", ["mape", "recall"])
def test_user_metric_does_not_inherit_restrictions_by_name(name):
    metric = Metric(name, per_row=np.subtract)
    assert get_metric(metric) is metric
