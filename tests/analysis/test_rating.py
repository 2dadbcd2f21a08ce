from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from stacking import (
    Folds,
    Linear,
    Stack,
    StackingError,
    Stage,
    rating_table,
)
from synthetic_data import make_table

GLM_STAGE = Stage(
    "glm",
    "count",
    [Linear(penalty=0)],
    objective="poisson",
    exposure="exposure",
    features=["a", "colour"],
)
TABLE = make_table(800)


@pytest.fixture(scope="module")
def model():
    return Stack([GLM_STAGE], ["count"]).fit(TABLE)


def test_rating_table_reproduces_the_predictions(model):
    rows = {(row["factor"], row["level"]): row for row in rating_table(model, "glm").to_dicts()}
    slope = rows["a", "(per unit)"]
    products = [
        rows["(base rate)", None]["relativity"]
        * exposure
        * rows["colour", colour]["relativity"]
        * slope["relativity"] ** (a - float(slope["base"]))
        for a, colour, exposure in TABLE.select("a", "colour", "exposure").rows()
    ]
    np.testing.assert_allclose(products, model.predict(TABLE)["count"], rtol=1e-5)


def test_rating_table_intervals_match_statsmodels(model):
    dummies = TABLE.select("a", "colour").to_dummies("colour", drop_first=True)
    expected = sm.GLM(
        TABLE["count"].to_numpy(),
        sm.add_constant(dummies.to_numpy()),
        sm.families.Poisson(),
        exposure=TABLE["exposure"].to_numpy(),
    ).fit(scale="X2")
    interval = rating_table(model, "glm").filter(level="(per unit)")["lower", "upper"].row(0)
    assert np.log(interval) == pytest.approx(expected.conf_int()[1], abs=2e-3)


def test_rating_table_counts_the_exposure_of_the_unscored_first_time_block():
    model = Stack([GLM_STAGE], ["count"], Folds(3, time="day")).fit(TABLE.with_row_index("day"))
    assert rating_table(model, "glm")["exposure"][0] == pytest.approx(TABLE["exposure"].sum())


def test_rating_table_rejects_a_stage_without_a_log_link(forest_model):
    with pytest.raises(StackingError, match="'p' has no rating table"):
        rating_table(forest_model, "p")


def test_rating_table_recovers_coefficients_whose_predictions_underflow(model):
    # Under quasi-separation, the folds' coefficients diverge, and may do so in opposite directions.
    states = [fold_state["glm"] for fold_state in model.fold_states]
    shifted_states = []
    for state, shift in zip(states, [-1000, 1000, 0, 0, 0], strict=True):
        glm = replace(state.models[0], intercepts=state.models[0].intercepts + shift)
        shifted_states.append({"glm": replace(state, models=(glm,))})

    table = rating_table(replace(model, fold_states=shifted_states), "glm")

    columns = ["relativity", "lower", "upper"]
    np.testing.assert_allclose(table[columns], rating_table(model, "glm")[columns], rtol=1e-6)


def test_rating_table_is_finite_for_a_saturated_model():
    stage = replace(GLM_STAGE, features=["a", "b", "colour", "town", "now"])
    table = rating_table(Stack([stage], ["count"]).fit(make_table(70)), "glm")

    observed_levels = table.filter(pl.col("exposure") > 0)
    assert np.isfinite(observed_levels["relativity", "lower", "upper"].to_numpy()).all()
    base_levels = observed_levels.filter(pl.col("level") == pl.col("base"))
    assert base_levels["relativity", "lower", "upper"].to_numpy() == pytest.approx(1, abs=1e-12)
