"""The printed score agrees with the score on rows like the future ones."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Folds, StackClassifier, load, poison_test
from stacking.recipes import auto
from synthetic_data import SMALL_LIGHTGBM, keep_outcomes, make_table


def make_customer_rows(rng, first_customer=0):
    """Return six rows for each of 150 customers, whose label is random."""
    customers = rng.permutation(np.repeat(np.arange(150), 6))
    values = np.c_[rng.normal(size=(150, 3))[customers], rng.normal(size=(900, 3))].round(3)
    return pl.from_numpy(values).with_columns(
        customer_id=first_customer + customers, y=rng.integers(2, size=150)[customers]
    )


@pytest.mark.parametrize(("dropped", "scheme"), [([], "grouped"), (["customer_id"], "duplicates")])
def test_fit_command_scores_repeated_customers_at_chance(cli, rng, dropped, scheme):
    make_customer_rows(rng).drop(dropped).write_csv("train.csv")
    result = cli("fit train.csv --target y --metric auc --effort quick --out run")
    scores = result.read_scores()
    assert scores["score"] == pytest.approx(0.5, abs=0.12)
    assert scores["validation"]["scheme"] == scheme
    assert "--validation random" in " ".join(result.out.split())


def test_fit_command_with_random_validation_uses_ordinary_folds(cli, rng):
    make_customer_rows(rng).write_csv("train.csv")
    command = "fit train.csv --target y --metric auc --effort quick --validation random --out run"
    scores = cli(command).read_scores()
    assert scores["validation"] == {"scheme": "random", "columns": [], "groups": 900}
    assert scores["score"] > 0.8


def test_estimator_infers_groups_unless_validation_is_random(rng):
    table = make_customer_rows(rng)
    options = {"effort": "quick", "metric": "auc"}
    X, y = table.drop("y"), table["y"]
    assert StackClassifier(**options).fit(X, y).score_.score < 0.62
    assert StackClassifier(**options, validation="random").fit(X, y).score_.score > 0.8


def test_inferred_time_column_remains_a_feature(rng, tmp_path):
    days = np.arange(700)
    table = pl.DataFrame(
        {
            "day": pl.Series(19_000 + days).cast(pl.Date),
            "x": rng.normal(size=700),
            "y": 3.0 * (days % 7 == 0) + rng.normal(0, 0.1, 700),
        }
    )
    model = auto(table.head(600), "y", effort="quick").fit(table.head(600))
    assert model.training_result.validation["scheme"] == "time"
    assert model.holdout(table.tail(100)) < 0.3
    model.save(tmp_path)
    assert_frame_equal(load(tmp_path).predict(table), model.predict(table))


@pytest.mark.parametrize(
    "options",
    [
        {"target": "amount", "count": "count", "exposure": "exposure"},
        {"target": "next", "current": ["now"]},
        {"target": ["flag", "kind"]},
    ],
    ids=lambda options: str(options["target"]),
)
def test_every_recipe_has_enough_blocks_in_four_years(options):
    names = ["amount", "count", "exposure", "next", "flag", "kind"]
    table = keep_outcomes(make_table(240), *(name for name in names if name in str(options)))
    table = table.with_columns(year=2020 + pl.int_range(pl.len()) % 4)
    test = table.head(20).with_columns(year=2024)
    stack = auto(table, test=test, learners=[SMALL_LIGHTGBM], **options)
    assert stack.folds.time == "year"
    assert np.isfinite(stack.fit(table).score.score)


@pytest.mark.parametrize("dropped", [[], ["customer_id"]])
def test_inferred_folds_do_not_depend_on_labels(rng, dropped):
    table = make_customer_rows(rng).drop(dropped)
    options = {"folds": Folds(3), "learners": [SMALL_LIGHTGBM], "effort": "light"}
    stack = auto(table, "y", **options)
    assert auto(table.with_columns(pl.col("y").shuffle(0)), "y", **options).folds == stack.folds
    assert poison_test(stack, table, folds=[0]) == []


def test_fit_command_orders_a_tariff_by_a_date_that_it_does_not_rate_on(cli, rng):
    start = pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(300))
    table = pl.DataFrame({"age": rng.normal(40, 9, 300), "claims": rng.poisson(0.5, 300)})
    table.with_columns(start=start).write_csv("train.csv")
    result = cli("fit train.csv --target claims --task count --learner glm --folds 3 --out run")
    assert result.read_scores()["validation"]["scheme"] == "time"
