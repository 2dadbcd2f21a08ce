import numpy as np
import pytest
import statsmodels.api as sm

from stacking import Linear, Stack, StackingError, Stage


def test_linear_with_exposure_matches_a_statsmodels_glm(table):
    stage = Stage("s", "count", [Linear(penalty=0)], exposure="exposure", features=["a"])
    oof = Stack([stage], ["count"]).fit(table).oof
    x = sm.add_constant(table["a"].to_numpy())
    y = table["count"].to_numpy()
    exposure = table["exposure"].to_numpy()
    is_test = (oof["fold"] == 0).to_numpy()
    glm = sm.GLM(y[~is_test], x[~is_test], sm.families.Poisson(), exposure=exposure[~is_test])
    expected = glm.fit().predict(x[is_test], exposure=exposure[is_test])
    np.testing.assert_allclose(oof["s"].filter(is_test), expected, rtol=1e-5)


@pytest.mark.parametrize(("name", "value"), [("penalty", -1), ("l1_ratio", 2)])
def test_linear_rejects_a_setting_that_is_out_of_range(build_context, name, value):
    training = build_context("regression")
    with pytest.raises(StackingError, match=f"{name}={value}"):
        Linear(**{name: value}).check(training.objective, training.data.x)
