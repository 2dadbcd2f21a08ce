"""The `explain` command."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stacking import Linear, Stack, Stage, load
from synthetic_data import make_reviews, write_train_and_test

QUICK_OPTIONS = "--effort quick --folds 3 --jobs 1"


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    """Drawing the report would take most of each test's time."""
    monkeypatch.setattr("stacking.runs.outputs.write_report", lambda *args, **kwargs: None)


def explain_and_check_sum(cli, arguments, target):
    """Return the contributions, after checking that they add up to the output of `predict`."""
    result = cli(f"explain {arguments} --out contributions.csv --jobs 1")
    assert result.status == 0, result.err
    assert cli(f"predict {arguments} --out predictions.csv").status == 0
    explained = pl.read_csv("contributions.csv")
    contributions = explained.drop("id", "base_value", "prediction", strict=False)
    expected = pl.read_csv("predictions.csv")[target]
    total = explained["base_value"] + contributions.sum_horizontal()
    np.testing.assert_allclose(total, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(explained["prediction"], expected, rtol=0, atol=1e-9)
    return contributions


def test_explain_assigns_text_and_date_features_to_their_columns(cli, rng):
    days = pl.Series(rng.integers(18_000, 19_000, 300)).cast(pl.Date)
    table = make_reviews(rng, 300).with_columns(day=days)
    table.write_csv("train.csv")
    table.head(10).write_csv("test.csv")
    cli(f"fit train.csv --target y --text review --out run {QUICK_OPTIONS}").read_scores()
    contributions = explain_and_check_sum(cli, "run test.csv", "y")
    assert contributions.columns == ["review", "noise", "day"]
    assert contributions["review"].abs().mean() > 5 * contributions["noise"].abs().mean()
    assert "review" not in load("run").background.quantiles.columns


def test_explain_assigns_aggregates_to_their_related_columns(cli, rng):
    spending = rng.normal(size=200)
    buyers = np.arange(1000) % 200
    pl.DataFrame({"id": range(200), "age": rng.normal(size=200), "y": spending}).write_csv(
        "train.csv"
    )
    orders = {"id": buyers, "amount": spending[buyers] + rng.normal(scale=0.3, size=1000)}
    pl.DataFrame(orders | {"weight": rng.normal(size=1000)}).write_csv("orders.csv")
    cli(f"fit train.csv --target y --related orders.csv --out run {QUICK_OPTIONS}").read_scores()
    contributions = explain_and_check_sum(cli, "run train.csv --related orders.csv", "y")
    assert np.corrcoef(contributions["orders.amount"], spending)[0, 1] > 0.9
    assert contributions["orders.weight"].abs().mean() < 0.1
    assert not any(name.endswith(" mean") for name in contributions.columns)


def test_explain_combines_the_members_of_a_blend(cli):
    write_train_and_test("value")
    fit = "fit train.csv --target value --learner linear --folds 3 --jobs 1 --drop town"
    cli(f"{fit} --drop a --out first").read_scores("first")
    cli(f"{fit} --drop colour --out second").read_scores("second")
    cli("blend first second --out run").read_scores()
    contributions = explain_and_check_sum(cli, "run test.csv", "value")
    member_contributions = load("second").compute_contributions(pl.read_csv("test.csv"))
    weight = load("run").blends[0].weights[1]
    np.testing.assert_allclose(contributions["a"], weight * member_contributions["a"], atol=0.05)


def test_explain_replaces_only_its_own_output(cli):
    table, _ = write_train_and_test("value")
    Stack([Stage("s", "value", [Linear()], features=["a"])], ["value"]).fit(table).save("run")
    assert cli("explain run test.csv --out test.csv").is_rejected("which is the input")
    assert cli("predict run test.csv --out predictions.csv").status == 0
    predictions = Path("predictions.csv").read_bytes()
    result = cli("explain run test.csv --out predictions.csv")
    assert result.is_rejected("`stacking explain` did not write")
    assert Path("predictions.csv").read_bytes() == predictions
    assert cli("explain run test.csv --out contributions.csv").status == 0
    assert cli("explain run train.csv --out contributions.csv").status == 0
    assert len(pl.read_csv("contributions.csv")) == 200
