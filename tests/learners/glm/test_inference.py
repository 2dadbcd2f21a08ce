import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import chi2

from stacking import (
    GLM,
    Folds,
    Stack,
    Stage,
    drop_one_table,
    glm_coefficient_table,
    glm_statistics_table,
    rating_table,
)
from synthetic_data import make_table

TABLE = make_table(500).with_columns(
    cost=pl.col("amount").clip(0), size=(pl.col("value") / 3).exp(), discount=pl.col("now2") + 1.0
)
LOG = sm.families.links.Log()
# The target, statsmodels' family, and the role of the column "exposure".
CASES = {
    "poisson": ("count", sm.families.Poisson(), "exposure"),
    "gamma": ("size", sm.families.Gamma(LOG), "weight"),
    "tweedie": ("cost", sm.families.Tweedie(LOG, 1.5), "weight"),
    "binary": ("flag", sm.families.Binomial(), None),
    "regression": ("value", sm.families.Gaussian(), "weight"),
}
FORMULA = "colour * bands(b, [0]) + a + offset(log(discount))"
BASE_LEVELS = {"colour": "green", "a": 0, "b": -1}
ORACLE_FORMULA = "C(colour, Treatment('green')) * I(b >= 0) + a"


def fit_glm(objective, learner, table=TABLE):
    target, _, role = CASES[objective]
    roles = {role: "exposure"} if role else {}
    features = ["a", "b", "colour", "discount"]
    stage = Stage("glm", target, [learner], objective=objective, features=features, **roles)
    return Stack([stage], [target], Folds(3)).fit(table, jobs=1)


def fit_statsmodels(objective, formula, scale="X2"):
    target, family, role = CASES[objective]
    rows = TABLE.to_pandas()
    roles = {
        "exposure": {"exposure": rows["exposure"]},
        "weight": {"var_weights": rows["exposure"]},
    }
    offset = np.log(rows["discount"])
    model = smf.glm(
        f"{target} ~ {formula}", rows, family=family, offset=offset, **roles.get(role, {})
    )
    return model.fit(scale=None if objective == "binary" else scale, tol=1e-12)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """Return an objective, our model and statsmodels' result."""
    objective = request.param
    model = fit_glm(objective, GLM(FORMULA, BASE_LEVELS))
    return objective, model, fit_statsmodels(objective, ORACLE_FORMULA)


def test_glm_coefficient_table_matches_statsmodels(case):
    _, model, result = case
    expected = np.c_[result.params, result.bse, result.pvalues, result.conf_int()]
    actual = glm_coefficient_table(model).sort("estimate")
    np.testing.assert_allclose(
        actual["estimate", "std_error", "p", "lower", "upper"],
        expected[expected[:, 0].argsort()],
        rtol=1e-4,
        atol=1e-6,
    )
    assert actual["note"].is_null().all()


def test_glm_statistics_table_matches_statsmodels(case):
    objective, model, result = case
    # The Poisson likelihood has no dispersion parameter.
    aic = (
        fit_statsmodels(objective, ORACLE_FORMULA, 1.0) if objective == "poisson" else result
    ).aic
    null_deviance = fit_statsmodels(objective, "1").deviance
    statistics = glm_statistics_table(model)["deviance", "null_deviance", "dispersion", "aic"]
    expected = (result.deviance, null_deviance, result.scale, aic)
    assert statistics.row(0) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("factor", "reduced_formula"), [("b", "colour + a"), ("colour:b", "colour + I(b >= 0) + a")]
)
def test_drop_one_table_matches_nested_statsmodels_fits(case, factor, reduced_formula):
    objective, model, result = case
    reduced = fit_statsmodels(objective, reduced_formula)
    degrees_of_freedom = result.df_model - reduced.df_model
    statistic = (reduced.deviance - result.deviance) / result.scale
    expected = (degrees_of_freedom, statistic, chi2.sf(statistic, degrees_of_freedom))
    actual = drop_one_table(model).filter(factor=factor)["df", "chi_squared", "p"].row(0)
    assert actual == pytest.approx(expected, rel=1e-4)


def test_glm_spline_predictions_match_statsmodels():
    model = fit_glm(
        "gamma", GLM("bs(a, df=5) + bs(b, knots=[0], degree=1) + offset(log(discount))")
    )
    result = fit_statsmodels("gamma", "bs(a, df=5) + bs(b, knots=[0], degree=1)")
    np.testing.assert_allclose(model.predict(TABLE)["size"], result.fittedvalues, rtol=1e-5)


def test_rating_table_has_the_exposure_and_interval_of_a_level():
    model = fit_glm("poisson", GLM("colour + offset(log(discount))", {"colour": "blue"}))
    result = fit_statsmodels("poisson", "colour")
    actual = rating_table(model, model.stack.stages[0].name).filter(level="red")
    expected_interval = np.exp(result.conf_int().loc["colour[T.red]"])
    assert actual["lower", "upper"].row(0) == pytest.approx(tuple(expected_interval), rel=1e-5)
    assert actual["exposure"][0] == pytest.approx(TABLE.filter(colour="red")["exposure"].sum())


def test_glm_coefficient_table_notes_automatic_and_aliased_terms():
    model = fit_glm("poisson", GLM("auto(a) + discount + C(discount)"))
    notes = dict(glm_coefficient_table(model)["term", "note"].rows())
    assert notes["auto(a)"].startswith("approximate")
    assert notes["C(discount)"].startswith("aliased")
    assert notes["discount"] is None
