from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from stacking import Bagged, CatBoost, Constant, Estimator, LightGBM, Seeds, XGBoost

SEEDED_LEARNERS = {
    "lightgbm": LightGBM(seed=1, feature_fraction=0.5),
    "lightgbm_alias": LightGBM(random_state=1, feature_fraction=0.5),
    "lightgbm_bagging": LightGBM(bagging_seed=1, bagging_fraction=0.5, bagging_freq=1),
    "catboost": CatBoost(random_state=1, depth=2),
    "xgboost": XGBoost(seed=1, subsample=0.5),
    "sklearn": Estimator(RandomForestRegressor(2, random_state=1)),
}


@pytest.mark.parametrize("learner", SEEDED_LEARNERS.values(), ids=SEEDED_LEARNERS)
def test_seeds_fits_distinct_models_of_a_learner_with_its_own_seed(build_context, learner):
    training = build_context("regression", size=8)
    models = Seeds(learner, 3).fit(training).models
    predictions = [model.predict(training.data.x, 8) for model in models]
    assert len(np.unique(predictions, axis=0)) == 3


@pytest.mark.parametrize("learner", SEEDED_LEARNERS.values(), ids=SEEDED_LEARNERS)
def test_seeds_uses_the_configured_seed_for_the_first_model(build_context, learner):
    training = build_context("regression", size=8)
    first_model = Seeds(learner, 2).fit(training).models[0]
    expected = learner.fit(replace(training, seed=99)).predict(training.data.x, 8)
    np.testing.assert_array_equal(first_model.predict(training.data.x, 8), expected)


def test_seeds_fits_every_model_to_the_size_at_which_the_first_stopped(
    build_context, build_monitor
):
    monitor = build_monitor([build_context("binary", range(600, 700)).data], 4)
    model = Seeds(LightGBM(), 3).fit(build_context("binary", watch=monitor))
    assert [member.booster.num_trees() for member in model.models] == [4, 4, 4]
    assert len(monitor.losses) == 4


def test_bagged_keeps_a_class_with_one_row_in_every_sample(build_context):
    training = build_context("binary", range(50), size=20)
    data = replace(training.data, y=(np.arange(50) == 7).astype(float))
    model = Bagged(Constant(), 20).fit(replace(training, data=data))
    assert min(member.predict(data.x, 1)[0] for member in model.models) > 0.01
