import numpy as np
import polars as pl
import pytest

from stacking import (
    Penalised,
    Stack,
    StackingError,
    Stage,
    coefficient_table,
    penalty_path,
)
from synthetic_data import make_table


def test_coefficient_table_matches_least_squares():
    table = make_table()
    a, b, y = table.select("a", "b", "value").to_numpy().T
    expected = np.linalg.lstsq(np.c_[np.ones(len(y)), a, a * b], y)[0]

    result = coefficient_table(table, "value", ["a", ("a", "b")])

    assert result["term"].to_list() == ["intercept", "a", "a × b"]
    np.testing.assert_allclose(result["estimate"], expected, atol=1e-6)


def test_penalty_path_lists_the_strongest_term_first(binary_table):
    model = Stack([Stage("p", "flag", [Penalised(choose="bic", steps=5)])], ["flag"]).fit(
        binary_table
    )
    assert set(penalty_path(model, "p", most=1)["term"]) == {"a"}


def test_penalty_path_rejects_a_stage_without_a_path(forest_model):
    with pytest.raises(StackingError, match="no Penalised learner"):
        penalty_path(forest_model, "p")


@pytest.mark.parametrize(
    ("target", "column", "message"),
    [
        ("value", pl.col("a") * 3 + 1, "'other' cannot be estimated"),
        ("flag", pl.col("a") * 3 + 1, "'other' cannot be estimated"),
        ("flag", pl.lit(None, pl.Float64), "'other' cannot be estimated"),
        ("flag", pl.col("flag").cast(pl.Float64), "'other' do not converge"),
        ("flag", (pl.col("flag") * (pl.col("b") > 1)).cast(pl.Float64), "'other' do not converge"),
    ],
)
def test_coefficient_table_names_a_term_without_a_finite_estimate(target, column, message):
    table = make_table().with_columns(other=column)
    with pytest.raises(StackingError, match=message):
        coefficient_table(table, target, ["a", "other"])
    assert coefficient_table(table, target, ["a"])["std_error"].max() < 1
