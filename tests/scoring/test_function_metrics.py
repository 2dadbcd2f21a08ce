import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from stacking import Linear, Stack, Stage
from stacking.recipes import auto


@pytest.fixture
def skewed_table(rng):
    x = rng.normal(size=300)
    return pl.DataFrame({"x": x, "y": np.exp(x + 1.5 * rng.normal(size=300))})


@pytest.mark.parametrize(
    ("function", "builtin_name"),
    [
        (metrics.mean_absolute_error, "mae"),
        (metrics.root_mean_squared_log_error, "rmsle"),
        (metrics.mean_gamma_deviance, "gamma"),
    ],
)
def test_sklearn_metric_trains_and_scores_like_the_builtin_one(
    skewed_table, function, builtin_name
):
    score, expected = (
        auto(skewed_table, "y", metric=metric, effort="quick", learners=["glm"])
        .fit(skewed_table)
        .score
        for metric in (function, builtin_name)
    )
    assert (score.score, score.baseline) == pytest.approx((expected.score, expected.baseline))


def test_function_of_positive_values_scores_negative_predictions_as_zero(skewed_table):
    stage = Stage("s", "y", [Linear(penalty=0)])
    model = Stack([stage], ["y"], metric=metrics.root_mean_squared_log_error).fit(skewed_table)
    assert model.oof["s"].min() < -1
    expected = metrics.root_mean_squared_log_error(model.oof["y"], model.oof["s"].clip(0))
    assert model.score.score == pytest.approx(expected)
