import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from stacking import Linear
from stacking.recipes import Kit, claim_amount

ROW_COUNT = 3000


@pytest.fixture(scope="module", params=[(False, None), (True, 500)], ids=["full", "lean_capped"])
def rare_claim_oof(request):
    """Return the observed amounts and out-of-fold predictions of a table with rare claims."""
    is_lean, cap = request.param
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    has_claim = rng.random(ROW_COUNT) < expit(1.3 * x - 3)
    table = pl.DataFrame({"x": x, "y": np.where(has_claim, rng.lognormal(6, 1, ROW_COUNT), 0)})
    stack = claim_amount("y", kit=Kit([Linear()], lean=is_lean), cap=cap)
    return stack.fit(table).oof.select(observed="y", predicted=stack.steps[-1].name)


def test_claim_amount_predicts_positive_amount_for_every_row(rare_claim_oof):
    assert rare_claim_oof["predicted"].min() > 0


def test_claim_amount_matches_observed_total(rare_claim_oof):
    # The scale comes from inner fits, which on so few claims differ a little from outer ones.
    expected = pytest.approx(rare_claim_oof["observed"].sum(), rel=0.05)
    assert rare_claim_oof["predicted"].sum() == expected


@pytest.mark.parametrize(("metric", "expected"), [("tweedie", 5), ("rmse", -20)])
def test_claim_amount_limits_refund_only_for_deviance(metric, expected):
    stack = claim_amount("y", kit=Kit(lean=True), negatives=True, metric=metric)
    step_predictions = pl.DataFrame({"y_direct": [10.0], "y_refund": [30.0]})
    assert step_predictions.select(stack.steps[-1].expression).item() == expected
