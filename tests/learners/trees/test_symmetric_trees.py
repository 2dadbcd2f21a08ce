"""CatBoost's trees as arrays, against CatBoost's own predictions."""

import numpy as np
import pytest

from stacking import CatBoost
from stacking.inference.prediction_cost import unwrap_model
from stacking.learners.base import FitContext, LabelledData
from stacking.learners.trees.symmetric_trees import SymmetricTreesModel, convert_catboost_model
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

COLUMNS = (ColumnSpec("a"), ColumnSpec("kind", tuple("pqrs")), ColumnSpec("b"))
BINARY = Objective("binary", ("0", "1"))


def fit_catboost(rng, objective, **parameters):
    """Return a CatBoost model, and rows with missing values in every column."""
    values = np.c_[rng.normal(size=300), rng.integers(4, size=300), rng.integers(5, size=300)]
    signal = values[:, 0] + (values[:, 1] == 2) + 0.3 * values[:, 2]
    y = np.digitize(signal, [0.5, 1.5] if objective.kind == "multiclass" else [1]).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    offset = rng.normal(size=300) if objective.has_log_link else None
    x = FeatureMatrix(values.astype(np.float32), COLUMNS, offset)
    data = LabelledData(x, y, np.ones(300), np.arange(300))
    learner = CatBoost(iterations=20, depth=3, patience=None, **parameters)
    return unwrap_model(learner.fit(FitContext(data, objective, size=20))), x


@pytest.mark.parametrize(
    "objective", [BINARY, Objective("multiclass", tuple("012")), Objective.from_name("poisson")]
)
def test_converted_model_matches_catboost(objective, rng):
    model, x = fit_catboost(rng, objective)
    converted = convert_catboost_model(model)
    assert isinstance(converted, SymmetricTreesModel)
    for size in (7, 20):
        np.testing.assert_allclose(converted.predict(x, size), model.predict(x, size), rtol=1e-10)


@pytest.mark.parametrize(
    "parameters", [{"one_hot_max_size": 2}, {"nan_mode": "Max"}, {"grow_policy": "Depthwise"}]
)
def test_model_with_other_splits_is_not_converted(parameters, rng):
    model, _ = fit_catboost(rng, BINARY, **parameters)
    assert convert_catboost_model(model) is model
