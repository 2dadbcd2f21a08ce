"""The holdout's baseline, standard error and contradictions, in the outputs of `fit`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

FIT = "fit train.csv --test test.csv --target y --effort quick --folds 3 --out run"


@pytest.fixture
def tables(cli, rng):
    x = rng.normal(size=500)
    table = pl.DataFrame({"x": x, "y": 3 * x + rng.normal(size=500)})
    return table.head(400), table.tail(100)


def fit_tables(cli, train, test, flags=""):
    train.write_csv("train.csv")
    test.write_csv("test.csv")
    return cli(f"{FIT} {flags}")


def test_holdout_has_a_baseline_and_a_standard_error(cli, tables):
    train, test = tables
    result = fit_tables(cli, train, test, "--metric mse")
    scores = result.read_scores()
    losses = (pl.read_csv("run/submission.csv")["y"] - test["y"]) ** 2
    assert scores["holdout_se"] == pytest.approx(losses.std() / np.sqrt(len(test)))
    assert scores["holdout_baseline"] == pytest.approx(
        ((test["y"] - train["y"].mean()) ** 2).mean()
    )
    assert "95% interval" in result.out
    assert "contradicts" not in result.out


def test_holdout_that_contradicts_the_nested_score_is_reported(cli, tables):
    train, test = (table.with_columns(tariff=0.0) for table in tables)
    result = fit_tables(cli, train, test.with_columns(-pl.col("y")), "--baseline tariff")
    assert result.read_scores()["holdout_baseline"] == pytest.approx((test["y"] ** 2).mean() ** 0.5)
    for text in (result.out, Path("run/report.html").read_text("utf-8")):
        assert "contradicts the nested score" in text
        assert "baseline is significantly better" in text


def test_holdout_with_unknown_labels_has_no_score(cli, tables):
    labels = pl.when(pl.col("y") > 0).then(pl.lit("high")).otherwise(pl.lit("low"))
    train, test = (table.with_columns(y=labels) for table in tables)
    result = fit_tables(cli, train, test.with_columns(pl.col("y") + "."), "--metric accuracy")
    assert "holdout" not in result.read_scores()
    assert "'high.', 'low.'" in result.out
