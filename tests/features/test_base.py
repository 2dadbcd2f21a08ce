import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import History, Lookup, StackingError
from stacking.features.base import apply_features, fit_features, get_feature_inputs

COST = pl.col("cost")
HISTORY = History("customer", order="visit")
TABLE = pl.DataFrame(
    {
        "customer": [1, 1, 2, 2, 3, 3],
        "visit": [2, 1, 1, 2, 1, 2],
        "zip": ["a", "a", "a", "a", "b", "b"],
        "cost": [4.0, 1.0, 1.0, 9.0, 1.0, 7.0],
    }
)
ZIP_LOOKUP = Lookup("zip", by=["zip"], group="customer")


@pytest.mark.parametrize(
    "expression",
    [
        COST - COST.mean(),
        COST - COST.min(),
        COST.rank(),
        COST.fill_null(strategy="mean"),
        COST.map_batches(lambda values: values / values.sum(), pl.Float64),
        pl.len(),
        pl.len().over("zip"),
        COST.shift().over("customer"),
        COST.cum_sum().over(order_by="visit"),
        HISTORY.sum("cost") - COST.mean(),
        HISTORY.sum("cost").rank(),
        HISTORY.sum("cost").mean().over("zip"),
        HISTORY.sum("cost") / HISTORY.sum("cost").max(),
    ],
    ids=str,
)
def test_fit_features_rejects_batch_dependent_expression(expression):
    with pytest.raises(StackingError, match=r"'scaled' in `features` depends on other .* Lookup"):
        fit_features([expression.alias("scaled")], TABLE, [])


def test_fit_features_names_each_output_of_rejected_expression():
    with pytest.raises(StackingError, match="'cost_rank', 'visit_rank'"):
        fit_features([pl.col("cost", "visit").rank().name.suffix("_rank")], TABLE, [])


@pytest.mark.parametrize(
    "expression",
    [
        COST.log1p(),
        COST.map_batches(lambda values: values + 1, pl.Float64),
        pl.col(pl.Int64).name.suffix("_copy"),
        HISTORY.previous("cost"),
        HISTORY.first("cost"),
        HISTORY.change("cost"),
        HISTORY.changes("cost"),
        HISTORY.before_change("cost"),
        HISTORY.sum("cost"),
        HISTORY.mean("cost"),
        HISTORY.min("cost"),
        HISTORY.max("cost"),
        HISTORY.repeats("zip"),
        COST - HISTORY.first("cost"),
        HISTORY.repeats("zip") + HISTORY.sum("cost"),
        HISTORY.sum("cost").map_batches(lambda values: values + 1, pl.Float64),
        COST.rolling_mean(2).over("customer", order_by="visit"),
    ],
    ids=lambda expression: str(expression)[-40:],
)
def test_apply_features_on_one_group_matches_fit_features(expression):
    fitted_table, states = fit_features([expression], TABLE, [])
    assert_frame_equal(apply_features([expression], states, TABLE.head(2)), fitted_table.head(2))


def test_fit_features_accepts_histories_of_different_groups():
    difference = HISTORY.sum("cost") - History("zip", order="customer").first("visit")
    fitted_table, _ = fit_features([difference], TABLE, [])
    assert fitted_table["cost_sum"].to_list() == [3, -1, -1, 8, 0, 7]


def test_fit_features_returns_one_state_per_feature():
    _, states = fit_features([COST * 2, ZIP_LOOKUP], TABLE, [])
    assert [state is None for state in states] == [True, False]


def test_fit_features_counts_other_tables_after_earlier_features():
    other_table = pl.DataFrame({"customer": [4], "zip": ["B"]})
    features = [pl.col("zip").str.to_lowercase(), ZIP_LOOKUP]
    fitted_table, _ = fit_features(features, TABLE, [other_table])
    assert fitted_table["zip_count"].to_list() == [1] * 6


def test_apply_features_uses_fitted_state():
    _, states = fit_features([ZIP_LOOKUP], TABLE, [])
    new_rows = pl.DataFrame({"customer": [8, 9], "zip": ["a", "a"]})
    assert apply_features([ZIP_LOOKUP], states, new_rows)["zip_count"].to_list() == [2, 2]


def test_get_feature_inputs_lists_columns_of_both_feature_types():
    assert get_feature_inputs(COST * 2) == ("cost",)
    assert get_feature_inputs(ZIP_LOOKUP) == ("zip", "customer")
