import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Linear, Stack, StackingError, Stage, actual_against_expected, get_metric
from stacking.analysis.actual_expected import (
    compute_double_lift_table,
    compute_lift_table,
    compute_period_table,
)
from stacking.analysis.evaluation import Evaluation
from stacking.scoring.results import ScoredPredictions
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from synthetic_data import make_table

TABLE = make_table(800)


@pytest.fixture(scope="module")
def model():
    stage = Stage(
        "glm",
        "count",
        [Linear(penalty=0)],
        objective="poisson",
        exposure="exposure",
        features=["a", "colour"],
    )
    return Stack([stage], ["count"]).fit(TABLE)


def test_actual_against_expected_sums_to_the_totals_within_each_factor(model):
    totals = actual_against_expected(model).group_by("factor").agg(pl.sum("actual", "expected"))
    assert totals["actual"].to_list() == [TABLE["count"].sum()] * 2
    np.testing.assert_allclose(totals["expected"], model.oof["glm"].sum())


def test_actual_against_expected_rejects_an_unknown_factor(model):
    with pytest.raises(StackingError, match="color"):
        actual_against_expected(model, ["color"])


def build_evaluation(task, y_true, y_pred, **fields):
    target = Target("y", task)
    row_count = len(y_true)
    scorer = Scorer(
        get_metric("rmse"), (target,), (y_true,), np.ones(row_count), np.arange(row_count)
    )
    columns = [pl.Series(y_pred)]
    baseline = [pl.Series(fields.pop("baseline", y_pred))]
    scored = ScoredPredictions(scorer, columns, columns, baseline, np.zeros(row_count))
    return Evaluation(scored=scored, **fields)


@pytest.mark.parametrize("task", ["count", "amount", "regression"])
def test_actual_against_expected_band_covers_95_percent_of_levels(task, rng):
    frequency = rng.uniform(0.02, 0.3, 10_000)
    counts = rng.poisson(frequency).astype(float)
    y_true, y_pred = {
        "count": (counts, frequency),
        "amount": (rng.gamma(counts, 1000), 1000 * frequency),
        "regression": (rng.normal(frequency), frequency),
    }[task]
    factors = pl.DataFrame(rng.integers(50, size=(len(y_true), 20))).cast(pl.String)
    table = actual_against_expected(build_evaluation(task, y_true, y_pred, factors=factors))
    is_covered = table["actual"].is_between(table["expected_lower"], table["expected_upper"])
    assert 0.93 < is_covered.mean() < 0.97


def test_actual_against_expected_counts_only_paid_claims():
    evaluation = build_evaluation(
        "amount",
        np.array([0.0, 50, 70, 20]),
        np.full(4, 35.0),
        factors=pl.DataFrame({"zone": list("aabb")}),
        recorded_counts=pl.Series([1, 3, 0, None]),
    )
    assert actual_against_expected(evaluation)["claims"].to_list() == [3, 2]


def test_lift_table_has_equal_deciles_in_the_order_of_the_prediction(rng):
    y_pred = rng.permutation(100) + 1.0
    table = compute_lift_table(build_evaluation("count", 2 * y_pred, y_pred))
    assert table["actual"].to_list() == (2 * np.arange(1, 101).reshape(10, 10).sum(axis=1)).tolist()


def test_double_lift_table_is_unchanged_by_a_loading_of_the_baseline(rng):
    y_pred, baseline = rng.uniform(1, 2, (2, 200))
    net, gross = (
        compute_double_lift_table(build_evaluation("count", y_pred, y_pred, baseline=values))
        for values in (baseline, 1.4 * baseline)
    )
    assert_frame_equal(net, gross)
    assert (net["expected"] / net["baseline"]).is_sorted()


def test_period_table_scores_each_period_separately():
    y_pred = np.array([1.0, 1, 1, 1])
    evaluation = build_evaluation("count", np.array([1.0, 4, 1, 4]), y_pred)
    table = compute_period_table(evaluation, pl.Series([2020, 2021, 2020, 2021]))
    assert table["level", "score", "actual"].rows() == [("2020", 0, 2), ("2021", 3, 8)]
