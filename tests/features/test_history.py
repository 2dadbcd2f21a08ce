import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from stacking import History, StackingError

HISTORY = History("customer", order="visit")
EXPECTED_VALUES = {
    "previous": [None, 4, 4, 1],
    "first": [4, 4, 4, 4],
    "change": [None, 0, -3, 6],
    "changes": [0, 0, 1, 2],
    "before_change": [None, None, 4, 1],
    "sum": [4, 8, 9, 16],
    "mean": [4, 4, 3, 4],
    "min": [4, 4, 1, 1],
    "max": [4, 4, 4, 7],
    "repeats": [0, 1, 0, 0],
}
FEATURES = {method: getattr(HISTORY, method)("cost") for method in EXPECTED_VALUES}
COST_LISTS = st.lists(st.none() | st.integers(0, 3), min_size=3, max_size=12)


def make_visits(costs):
    table = pl.DataFrame({"cost": pl.Series(costs, dtype=pl.Int64)}).with_row_index("visit")
    return table.with_columns(customer=pl.col("visit") % 2)


@pytest.mark.parametrize("method", EXPECTED_VALUES)
def test_history_matches_hand_computed_values(method):
    table = pl.DataFrame({"customer": 1, "visit": range(4), "cost": [4, 4, 1, 7]})
    assert table.select(FEATURES[method])[f"cost_{method}"].to_list() == EXPECTED_VALUES[method]


@given(COST_LISTS, st.integers(1, 11))
def test_history_ignores_later_rows(costs, row_count):
    table = make_visits(costs)
    expected = table.with_columns(FEATURES.values()).head(row_count)
    assert_frame_equal(table.head(row_count).with_columns(FEATURES.values()), expected)


@given(COST_LISTS)
def test_history_is_independent_of_row_order(costs):
    table = make_visits(costs)
    shuffled_table = table.sample(fraction=1, shuffle=True, seed=0)
    expected = table.with_columns(FEATURES.values())
    assert_frame_equal(shuffled_table.with_columns(FEATURES.values()).sort("visit"), expected)


def test_history_previous_rejects_non_positive_steps():
    with pytest.raises(StackingError, match="steps=0"):
        HISTORY.previous("cost", steps=0)
