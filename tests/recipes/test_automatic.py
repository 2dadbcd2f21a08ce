"""The automatic stack, on tables that could silently give a wrong result."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error

from stacking import StackingError, StackRegressor
from stacking.recipes import auto
from synthetic_data import keep_outcomes, make_table, write_train_and_test

QUICK_FIT = "fit train.csv --test test.csv --effort quick --folds 3 --out run --target"


def make_sorted_table(id_name):
    """Return a table sorted by its target, with an ID that has a missing value and a duplicate."""
    table = keep_outcomes(make_table(), "flag").drop("id").sort("flag")
    return table.with_columns(pl.Series(id_name, [None, 2, *range(2, 400)]))


@pytest.mark.parametrize(
    ("flags", "dtype", "is_in_test"),
    [
        ("--drop person", pl.Int64, True),
        ("--id person", pl.Int64, True),
        ("", pl.Int64, False),
        ("", pl.Float64, True),
    ],
)
def test_auto_detects_a_group_column_in_any_role(cli, rng, flags, dtype, is_in_test):
    person = np.repeat(np.arange(60), 8)
    values = rng.normal(size=(60, 4))[person] + rng.normal(0, 0.01, (480, 4))
    table = pl.DataFrame(values).with_columns(person=pl.Series(person).cast(dtype))
    table.with_columns(y=rng.integers(2, size=60)[person]).write_csv("train.csv")
    test = table.with_columns(pl.col("person") + 100) if is_in_test else table.drop("person")
    test.write_csv("test.csv")
    result = cli(f"{QUICK_FIT} y --metric auc {flags}")
    assert result.read_scores()["score"] < 0.75
    assert "grouped by 'person'" in result.out


@pytest.mark.parametrize("id_name", ["id", "record"])
def test_auto_excludes_a_sorted_id_from_the_features(id_name):
    stack = auto(make_sorted_table(id_name), "flag")
    assert id_name in [stack.id, *stack.ignore]


@pytest.mark.parametrize("id_name", ["id", "record"])
def test_auto_keeps_an_id_listed_in_keep(id_name):
    stack = auto(make_sorted_table(id_name), "flag", keep=[id_name])
    assert id_name not in [stack.id, *stack.ignore]


def test_stack_regressor_keeps_a_feature_of_consecutive_integers():
    x = np.arange(100.0)[:, None]
    y = 2 * x[:, 0]
    assert StackRegressor(effort="quick").fit(x, y).score(x, y) > 0.9


def test_auto_treats_a_missing_count_without_a_claim_as_zero(cli):
    train, _ = write_train_and_test("amount", 300, "count")
    cli(f"{QUICK_FIT} amount --count count").read_scores()
    expected_submission = Path("run/submission.csv").read_bytes()
    train.with_columns(pl.col("count").replace(0, None)).write_csv("train.csv")
    cli(f"{QUICK_FIT} amount --count count").read_scores()
    assert Path("run/submission.csv").read_bytes() == expected_submission


def test_auto_accepts_columns_named_like_its_steps(cli):
    train, test = write_train_and_test("next")
    train.with_columns(answer="a", next_gate="b").write_csv("train.csv")
    test.with_columns(answer="a", next_gate="b").write_csv("test.csv")
    assert cli(f"{QUICK_FIT} next --current now").read_scores()["lift"] > 0


def test_auto_predictions_are_invariant_to_time_units_and_zones():
    table = keep_outcomes(make_table(), "flag").to_pandas()
    table["duration"] = pd.to_timedelta((table.pop("a") * 1000).round(), "s")
    table["start"] = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + table["duration"] * 20
    model = auto(table, "flag", effort="quick").fit(table)
    converted = table.astype({"duration": "timedelta64[ms]"})
    converted["start"] = table["start"].dt.tz_convert(None)
    pd.testing.assert_frame_equal(model.predict(converted), model.predict(table))


def test_auto_treats_ratings_as_regression_under_a_numeric_metric():
    table = make_table().select("a", stars=pl.col("kind").rank("dense"))
    stack = auto(table, "stars", metric=mean_absolute_error, effort="quick")
    assert stack.fit(table).score.lift > 0


@pytest.mark.parametrize(
    ("target", "options", "expected_message"),
    [
        ([], {}, "`target` is empty"),
        ("next", {"current": ["now", "now2"]}, "`current` has 2"),
        ("flag", {"keep": ["a"], "ignore": ["a"]}, "'a' has two roles"),
        ("value", {"task": "regression", "cap": 10}, "`count` and `cap`"),
        ("amount", {"cap": 0}, "`cap` is 0"),
        ("amount", {"count": "a"}, "'a' has negative values"),
        ("kind", {"exposure": "exposure", "task": "multiclass"}, "`exposure` is 'exposure'"),
        ("kind", {"rising": ["a"]}, "Remove 'a' from `rising`"),
    ],
)
def test_auto_rejects_inconsistent_options(target, options, expected_message):
    with pytest.raises(StackingError, match=expected_message):
        auto(make_table(), target, **options)
