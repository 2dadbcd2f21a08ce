import lightgbm
import numpy as np
import pytest

from stacking import LightGBM, Stack, StackingError, Stage
from stacking.learners.trees.lightgbm_parameters import CANONICAL_NAMES

FOREST_PARAMETERS = {"bagging_freq": 1, "bagging_fraction": 0.5, "seed": 1}


@pytest.mark.parametrize(
    "overrides",
    [{}, {"boosting": "rf"} | FOREST_PARAMETERS, {"boost": "random_forest"} | FOREST_PARAMETERS],
)
def test_lightgbm_matches_a_native_fit_with_the_same_parameters(build_context, rng, overrides):
    training = build_context("regression", rng.permutation(600), size=10)
    x = build_context("regression", range(900)).data.x
    parameters = {"objective": "l2", "num_leaves": 5, "lambda_l1": 3, "verbosity": -1} | overrides
    dataset = lightgbm.Dataset(training.data.x.values, training.data.y, categorical_feature=[2])
    expected = lightgbm.train(parameters, dataset, 10).predict(x.values)
    predictions = LightGBM(**parameters).fit(training).predict(x, 10)
    np.testing.assert_allclose(predictions, expected, atol=1e-6)


def test_lightgbm_uses_a_custom_objective(table):
    def compute_upper_expectile_derivatives(margins, dataset):
        hessian = np.where(margins < dataset.get_label(), 9.0, 1.0)
        return hessian * (margins - dataset.get_label()), hessian

    learner = LightGBM(objective=compute_upper_expectile_derivatives, patience=None, num_leaves=4)
    oof = Stack([Stage("s", "value", [learner], features=["a"])], ["value"]).fit(table).oof
    assert (oof["s"] > oof["value"]).mean() > 0.7


def test_lightgbm_rejects_a_misspelt_parameter():
    with pytest.raises(StackingError, match="Did you mean 'learning_rate'"):
        LightGBM(learning_rat=0.1)


def test_lightgbm_alias_table_matches_the_library():
    aliases_by_name = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    expected = {alias: name for name, aliases in aliases_by_name.items() for alias in aliases}
    assert expected == CANONICAL_NAMES
