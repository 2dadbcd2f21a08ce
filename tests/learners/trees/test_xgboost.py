import json
from unittest.mock import patch

import numpy as np
import pytest
import xgboost

from stacking import StackingError, XGBoost


def test_xgboost_model_parses_its_booster_once(build_context):
    training = build_context("regression", size=3)
    model = XGBoost().fit(training)
    with patch.object(xgboost, "Booster", wraps=xgboost.Booster) as booster_class:
        model.predict(training.data.x, 2)
        model.predict(training.data.x, 3)
    assert booster_class.call_count == 1


def test_xgboost_rejects_a_misspelt_parameter():
    with pytest.raises(StackingError, match=r"no parameter 'max_dept'\. Did you mean 'max_depth'"):
        XGBoost(max_dept=2)


def test_xgboost_accepts_every_parameter_of_the_sklearn_interface():
    parameters = xgboost.XGBRegressor().get_params()
    assert XGBoost(**parameters).parameters == parameters


def list_leaf_keys(config):
    for key, value in config.items():
        children = value if isinstance(value, list) else [value]
        for child in children:
            yield from list_leaf_keys(child) if isinstance(child, dict) else [key]


@pytest.mark.parametrize(
    "parameters",
    [
        {"tree_method": "hist", "objective": "reg:tweedie"},
        {"tree_method": "exact", "objective": "count:poisson"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
        {"objective": "reg:pseudohubererror"},
        {"objective": "rank:ndcg"},
        {"booster": "gblinear", "updater": "coord_descent"},
    ],
)
def test_xgboost_accepts_every_parameter_in_the_library_configuration(parameters):
    with xgboost.config_context(verbosity=0):
        matrix = xgboost.DMatrix(np.eye(4), label=[0, 1, 0, 1])
        config = json.loads(xgboost.train(parameters, matrix, 1).save_config())
    state_keys = {"name", "num_trees", "rng_state", "specified_updater", "updater_seq", "version"}
    names = set(list_leaf_keys(config)) - state_keys
    assert XGBoost(**dict.fromkeys(names)).parameters.keys() == names


def test_xgboost_treats_random_state_as_its_seed(build_context):
    training = build_context("regression", size=3)
    x = training.data.x
    predictions = XGBoost(random_state=5, subsample=0.5).fit(training).predict(x, 3)
    expected = XGBoost(seed=5, subsample=0.5).fit(training).predict(x, 3)
    np.testing.assert_array_equal(predictions, expected)
