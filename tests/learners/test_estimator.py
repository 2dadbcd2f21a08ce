from dataclasses import replace

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from stacking import Estimator, StackingError


@pytest.fixture
def weighted_training(build_context, rng):
    training = build_context("regression")
    data = training.data
    weight = rng.uniform(0.1, 2, len(data))
    return replace(training, data=replace(data, x=data.x.select_columns(["a"]), weight=weight))


def build_routed_estimator():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(FunctionTransformer(), Ridge().set_fit_request(sample_weight=True))
    return VotingRegressor([("pipeline", pipeline)])


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(),
        make_pipeline(FunctionTransformer(), Ridge()),
        GridSearchCV(Ridge(), {"alpha": [1]}),
        GridSearchCV(make_pipeline(FunctionTransformer(), Ridge()), {"ridge__alpha": [1]}),
        VotingRegressor([("ridge", Ridge()), ("other", "drop")]),
        make_pipeline(FunctionTransformer(), TransformedTargetRegressor(Ridge())),
        build_routed_estimator(),
    ],
)
def test_estimator_matches_a_weighted_sklearn_fit(weighted_training, estimator, has_routing):
    data = weighted_training.data
    values = data.x.values.astype(np.float64)
    expected = Ridge().fit(values, data.y, data.weight).predict(values)
    with config_context(enable_metadata_routing=has_routing):
        predictions = Estimator(estimator).fit(weighted_training).predict(data.x, 1)
    np.testing.assert_allclose(predictions, expected)


@pytest.mark.parametrize(
    "estimator", [KNeighborsRegressor(), VotingRegressor([("knn", KNeighborsRegressor())])]
)
def test_estimator_rejects_weights_that_it_cannot_pass_on(weighted_training, estimator):
    with pytest.raises(StackingError, match="no `sample_weight` parameter"):
        Estimator(estimator).fit(weighted_training)


def test_estimator_rejects_classification_without_predict_proba(build_context):
    training = build_context("binary")
    with pytest.raises(StackingError, match="Ridge has no `predict_proba`"):
        Estimator(Ridge()).check(training.objective, training.data.x)
