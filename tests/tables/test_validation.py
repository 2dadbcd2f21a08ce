from datetime import date

import numpy as np
import polars as pl
import pytest

from stacking import History, StackingError
from stacking.tables.validation import (
    evaluate_row_wise,
    get_non_negative_column,
    get_numeric_column,
)

VALUE = pl.col("value")
TABLE = pl.DataFrame(
    {"value": [0.0, 1.0, 2.0, 0.0], "key": [0, 1, 2, 3], "day": ["2024-01-31"] * 4}
)


def compute_group_means(rows):
    return rows.struct.unnest().select(VALUE.mean().over("key")).to_series()


GROUP_MEANS = {
    "window": VALUE.mean().over("key"),
    "python_function": pl.struct("value", "key").map_batches(compute_group_means, pl.Float64),
}


@pytest.mark.parametrize("name", GROUP_MEANS)
@pytest.mark.parametrize("row_pair", [(0, 1), (0, 4096), (7000, 7002), (7998, 7999)], ids=str)
def test_evaluate_row_wise_rejects_dependence_between_any_two_rows(rng, name, row_pair):
    keys = np.arange(8000)
    keys[row_pair[1]] = row_pair[0]
    table = pl.DataFrame({"value": rng.normal(size=8000), "key": keys})
    with pytest.raises(StackingError, match="The target depends on other rows"):
        evaluate_row_wise(table, GROUP_MEANS[name], "The target")


@pytest.mark.parametrize(
    "expression",
    [
        VALUE - VALUE.min(),
        VALUE.fill_null(strategy="mean"),
        VALUE.mean().over("key"),
        pl.len().over("key"),
        pl.col("key").is_duplicated(),
        pl.col("key").is_in(pl.col("key").implode()),
        History("key", order="day").previous("value"),
    ],
    ids=str,
)
def test_evaluate_row_wise_rejects_cross_row_operation_without_effect_on_table(expression):
    with pytest.raises(StackingError, match="depends on other rows"):
        evaluate_row_wise(TABLE, expression, "The target")


@pytest.mark.parametrize(
    "expression",
    [
        VALUE / pl.len(),
        pl.int_range(pl.len()),
        VALUE + pl.Series([1, 2, 3, 4]),
        VALUE.map_batches(lambda values: values - values.min(), pl.Float64),
        pl.struct("value").struct.with_fields(pl.field("value").mean()),
    ],
    ids=str,
)
def test_evaluate_row_wise_rejects_cross_row_expression_that_tree_does_not_decide(expression):
    with pytest.raises(StackingError, match="depends on other rows"):
        evaluate_row_wise(TABLE, expression, "The target")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("key", [0, 1, 2, 3]),
        (pl.lit(2), [2, 2, 2, 2]),
        (pl.repeat(2, pl.len()), [2, 2, 2, 2]),
        (np.square(VALUE), [0, 1, 4, 0]),
        (VALUE.map_batches(lambda values: values + 1, pl.Float64), [1, 2, 3, 1]),
        (pl.col("key").map_elements(int.bit_count, pl.Int64), [0, 1, 1, 2]),
        (pl.fold(pl.lit(0.0), lambda total, values: total + values, [VALUE, VALUE]), [0, 2, 4, 0]),
        (pl.reduce(lambda total, values: total + values, [VALUE, VALUE]), [0, 2, 4, 0]),
        (pl.col("key").is_in(pl.Series([1, 2]).implode()), [False, True, True, False]),
        (pl.col("key").is_in(pl.int_range(1, 3).implode()), [False, True, True, False]),
        (pl.lit(pl.Series([5, 6, 7, 8, 9])).gather("key"), [5, 6, 7, 8]),
        (pl.col("day").str.to_date(), [date(2024, 1, 31)] * 4),
    ],
    ids=str,
)
def test_evaluate_row_wise_returns_values_of_row_wise_expression(expression, expected):
    assert evaluate_row_wise(TABLE, expression, "The target").to_list() == expected


def test_evaluate_row_wise_evaluates_single_row_once():
    batch_lengths = []

    def record_batch(values):
        batch_lengths.append(len(values))
        return values

    evaluate_row_wise(TABLE.head(1), VALUE.map_batches(record_batch, pl.Float64), "The target")
    assert batch_lengths == [1]


@pytest.mark.parametrize("values", [["1", "0"], [True, False], [1, 0]])
def test_get_numeric_column_converts_to_floats(values):
    assert get_numeric_column(pl.DataFrame({"x": values}), "x").tolist() == [1.0, 0.0]


@pytest.mark.parametrize("invalid_value", [-1.0, None, np.inf])
def test_get_non_negative_column_locates_invalid_value(invalid_value):
    table = pl.DataFrame({"x": [0.0, invalid_value]})
    with pytest.raises(StackingError, match=r"row 2: column 'x' .* a weight must be"):
        get_non_negative_column(table, "x", "a weight")
