"""Predictions for rows with empty columns, unseen categories or outliers."""

import numpy as np
import polars as pl
import pytest

from stacking import Folds, Stack, StackingError, Stage
from synthetic_data import SMALL_LIGHTGBM


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, noise, errors = rng.normal(size=(3, 400))
    insured = rng.choice(["yes", "no"], 400)
    return pl.DataFrame(
        {
            "insured": insured,
            "x": x,
            "noise": noise,
            "batch": rng.choice(["a", "b"], 400),
            "comment": [f"text {index}" for index in range(400)],
            "sparse": pl.Series(noise).scatter(range(0, 400, 2), None),
            "y": 3 * (insured == "yes") + x + 0.1 * errors,
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return Stack([Stage("s", "y", [SMALL_LIGHTGBM])], ["y"], folds=Folds(3)).fit(table)


@pytest.mark.parametrize("row_count", [5, 100])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.lit("Y").alias("insured"), "'insured'.*'Y'.*'no', 'yes'"),
        (pl.lit(None).alias("insured"), "'insured' is empty"),
        (pl.lit(None).alias("x"), "'x' is empty"),
    ],
)
def test_predict_rejects_an_unusable_column_that_matters(model, table, column, message, row_count):
    rows = table.head(row_count).with_columns(column)
    with pytest.raises(StackingError, match=message):
        model.predict(rows)
    assert len(model.predict(rows, allow_unusable=True)) == row_count
    assert len(model.predict(rows.head(1))) == 1


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.lit("c").alias("batch"), "'c' in 400 of 400"),
        (pl.lit(None).alias("noise"), "empty in 400 of 400"),
        (pl.col("insured").shift(3, fill_value="maybe"), "'maybe' in 3 of 400"),
        (pl.col("x").shift(2, fill_value=1000), "in 2 of 400"),
    ],
)
def test_predict_warns_of_other_deviations(model, table, column, message, caplog):
    model.predict(table.with_columns(column))
    assert message in caplog.text


def test_predict_accepts_free_text_and_usual_missing_values_silently(model, table, caplog):
    model.predict(table.head(3).with_columns(pl.col("comment") + "!", sparse=None))
    assert not caplog.text


def test_predict_command_needs_the_flag_for_an_unusable_column(model, table, cli):
    model.save("saved")
    table.with_columns(insured=pl.lit("Y")).write_csv("new.csv")
    command = "predict saved new.csv --out p.csv"
    assert cli(command).is_rejected("'insured'", "'Y'", "--allow-unusable")
    result = cli(f"{command} --allow-unusable")
    assert result.status == 0
    assert "Warning: Column 'insured'" in result.out


def test_predict_is_silent_for_an_input_that_a_feature_replaces(table, caplog):
    stage = Stage("s", "y", [SMALL_LIGHTGBM])
    features = [pl.col("insured").str.slice(0, 1)]
    Stack([stage], ["y"], folds=Folds(3), features=features).fit(table).predict(table)
    assert not caplog.text


def test_predict_needs_no_baseline_column(table):
    stack = Stack([Stage("s", "y", [SMALL_LIGHTGBM])], ["y"], Folds(3), baseline="noise")
    model = stack.fit(table)
    assert model.predict(table.drop("noise")).equals(model.predict(table))
