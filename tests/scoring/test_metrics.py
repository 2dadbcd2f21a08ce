import pickle
from dataclasses import fields

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from stacking import Metric, StackingError
from stacking.scoring.metrics import get_metric


def compute_absolute_error(y_true, y_pred):
    return np.abs(y_true - y_pred)


@pytest.mark.parametrize(
    ("function", "expected"),
    [(sklearn_metrics.r2_score, True), (sklearn_metrics.median_absolute_error, False)],
)
def test_get_metric_infers_direction_of_function(function, expected):
    assert get_metric(function).higher_is_better is expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [(sklearn_metrics.f1_score, "label"), (sklearn_metrics.r2_score, "value")],
)
def test_get_metric_infers_input_of_function(function, expected):
    assert get_metric(function).reads == expected


def test_get_metric_rejects_function_without_direction():
    with pytest.raises(StackingError, match="higher_is_better"):
        get_metric(lambda y_true, y_pred: 1.0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("logloss", "no metric 'logloss'"),
        ("map@0", "no metric"),
        ("tweedie:2.5", "between 1 and 2"),
        ("cost:5", "two positive numbers"),
        ("cost:5:0", "two positive numbers"),
        ("cost:five:1", "two positive numbers"),
    ],
)
def test_get_metric_rejects_invalid_name(name, message):
    with pytest.raises(StackingError, match=message):
        get_metric(name)


def test_get_metric_parses_parameters_in_name():
    assert get_metric(" MAP@3").top_k == 3
    assert get_metric("cost:5:1").costs == (5, 1)
    assert get_metric("tweedie:1.3").objective == "tweedie:1.3"


def test_get_metric_gives_user_metric_the_properties_of_builtin_with_same_name():
    metric = get_metric(Metric("mae", per_row=compute_absolute_error))
    assert metric.objective == "absolute"
    assert metric.per_row is compute_absolute_error


@pytest.mark.parametrize(
    "metric",
    [
        Metric("mae", per_row=compute_absolute_error, objective="regression"),
        Metric("cost", per_row=compute_absolute_error),
        Metric("absolute error", per_row=compute_absolute_error),
    ],
)
def test_get_metric_keeps_other_user_metrics_unchanged(metric):
    assert get_metric(metric) is metric


def test_metric_unpickled_without_keyword_fields_has_their_defaults():
    expected = Metric("absolute error", per_row=compute_absolute_error)
    released = Metric("absolute error", per_row=compute_absolute_error)
    for field in fields(Metric):
        if field.kw_only:
            del vars(released)[field.name]
    assert pickle.loads(pickle.dumps(released)) == expected
