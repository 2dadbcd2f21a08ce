"""Related tables from the input files to the predictions."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import (
    Folds,
    Linear,
    Related,
    SelectByGain,
    Stack,
    StackingError,
    Stage,
    load,
    poison_test,
)
from stacking.recipes import auto
from synthetic_data import SMALL_LIGHTGBM

TIMED = Related("orders", "customer_id", time="day")


@pytest.fixture
def tables(rng):
    """Customers whose label depends on the amounts of their orders, and those orders."""
    spending = rng.normal(size=200)
    customers = pl.DataFrame(
        {
            "customer_id": range(200),
            "day": rng.integers(50, 100, 200),
            "y": (3 * spending > rng.logistic(size=200)).astype(int),
        }
    )
    buyers = rng.integers(200, size=1600)
    orders = pl.DataFrame(
        {
            "customer_id": buyers,
            "day": rng.integers(100, size=1600),
            "amount": spending[buyers] + rng.normal(size=1600),
            "product": rng.choice(list("abcdefghijkl"), 1600),
        }
    )
    return customers, orders


def test_future_related_row_cannot_change_a_prediction(tables):
    customers, orders = tables
    stack = Stack([Stage("s", "y", [SMALL_LIGHTGBM])], ["y"], Folds(3), related=[TIMED])
    model = stack.fit(customers, related={"orders": orders}, jobs=1)
    expected = model.predict(customers, related={"orders": orders})
    simultaneous = customers.select(
        "customer_id", "day", amount=9.0 * pl.col("y"), product=pl.lit("z")
    )
    later = simultaneous.with_columns(pl.col("day") + 1)
    with_future = {"orders": pl.concat([later, orders, simultaneous])}
    assert model.predict(customers, related=with_future).equals(expected)
    assert stack.fit(customers, related=with_future, jobs=1).oof.equals(model.oof)
    with_past = {"orders": pl.concat([orders, simultaneous.with_columns(pl.col("day") - 1)])}
    assert not model.predict(customers, related=with_past).equals(expected)


def test_selection_among_aggregates_passes_poison_test(tables):
    customers, orders = tables
    stage = Stage("s", "y", [Linear()], prepare=[SelectByGain(5, ["orders."])])
    stack = Stack([stage], ["y"], Folds(3), related=[TIMED])
    assert poison_test(stack, customers, related={"orders": orders}, folds=[1]) == []


def test_auto_leaves_out_the_target_and_its_copies_and_reports_a_giveaway(tables, rng):
    customers, orders = tables
    outcomes = customers.select(
        "customer_id",
        "y",
        status=pl.col("y").replace_strict({0: "left", 1: "stayed"}),
        refund=pl.col("y") + rng.normal(0, 0.01, 200),
    )
    related = {"orders": orders.join(outcomes, on="customer_id"), "outcomes": outcomes}
    stack = auto(customers, "y", related=related, related_key="customer_id", effort="quick")
    dataset = stack.prepare_dataset(customers, related=related)
    assert not [name for name in dataset.features.columns if ".y" in name or "status" in name]
    (warning,) = [note for note in dataset.notes if note.startswith("Possible target leakage")]
    assert "'orders.refund'" in warning
    assert "'outcomes.refund'" in warning


def test_auto_leaves_out_a_column_that_is_empty_for_the_test_rows(tables):
    customers, orders = tables
    orders = orders.with_columns(pl.when(pl.col("customer_id") < 150).then("amount"))
    test = customers.tail(50).drop("y")
    stack = auto(customers.head(150), "y", test=test, related={"orders": orders}, effort="quick")
    assert stack.related[0].ignore == ["amount"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ignore": ["orders.size"]}, "no column 'size'"), ({"rising": ["amount"]}, "is aggregated")],
)
def test_auto_rejects_a_role_for_an_unavailable_related_column(options, message, tables):
    customers, orders = tables
    with pytest.raises(StackingError, match=message):
        auto(customers, "y", related={"orders": orders}, **options)


def test_run_with_related_files_predicts_reruns_and_blends(tables, cli, rng):
    customers, orders = tables
    customers.head(160).write_csv("train.csv")
    customers.tail(40).drop("y").write_csv("test.csv")
    orders.write_parquet("orders.parquet")
    orders.filter(pl.col("customer_id") >= 160).write_csv("recent.csv")
    profiles = {"customer_id": range(200), "age": rng.integers(18, 80, 200), "note": "x"}
    pl.DataFrame(profiles).with_columns(code=np.arange(200) % 3).write_csv("profiles.csv")
    fit = (
        "fit train.csv --target y --test test.csv --effort quick --folds 3 --jobs 1 --related-time "
        "day --related orders.parquet --related profiles.csv --drop note "
        "--categorical profiles.code"
    )
    scores = cli(f"{fit} --out run").read_scores()
    assert scores["score"] < 0.9 * scores["baseline"]
    assert "orders.amount" in Path("run/report.html").read_text("utf-8")
    model = load("run")
    assert {column.name: column.levels for column in model.columns}["profiles.code"] == tuple("012")
    encoders = model.fold_states[0][model.stack.stages[0].name].encoders
    assert len(encoders[0].column_indices) == 50 + 3

    assert cli("run run/study.py --out rerun --jobs 1").status == 0
    assert cli("blend run rerun --out blend").status == 0
    expected = pl.read_csv("run/submission.csv")
    assert_frame_equal(pl.read_csv("rerun/submission.csv"), expected)
    for name in ["run", "blend"]:
        predict = f"predict {name} test.csv --out {name}.csv --related profiles.csv"
        assert cli(predict).is_rejected("needs the related table 'orders'", "--related")
        assert cli(f"{predict} --related recent.csv").status == 0
        assert_frame_equal(pl.read_csv(f"{name}.csv"), pl.read_csv(f"{name}/submission.csv"))
