import pickle

import pytest

from stacking import CatBoost, LightGBM, XGBoost


@pytest.mark.parametrize(
    ("learner", "expected_size"),
    [
        (LightGBM(), 100),
        (LightGBM(num_boost_round=7), 7),
        (LightGBM(n_estimators=500), 100),
        (LightGBM(patience=None, n_estimators=500), 500),
        (LightGBM(boosting_type="dart", n_estimators=500), 500),
        (CatBoost(), 200),
        (CatBoost(num_trees=500), 200),
        (CatBoost(patience=None, num_trees=500), 500),
        (XGBoost(n_estimators=500), 100),
        (XGBoost(booster="gblinear", n_estimators=500), 500),
    ],
)
def test_booster_size_is_capped_only_under_early_stopping(learner, expected_size):
    assert learner.size == expected_size


@pytest.mark.parametrize("learner_class", [LightGBM, CatBoost, XGBoost])
def test_booster_stops_at_n_estimators_under_early_stopping(
    build_context, build_monitor, learner_class
):
    monitor = build_monitor([build_context("regression", range(600, 700)).data], 100)
    learner_class(n_estimators=3).fit(build_context("regression", watch=monitor))
    assert len(monitor.losses) == 3


@pytest.mark.parametrize("learner_class", [LightGBM, CatBoost, XGBoost])
def test_booster_model_is_pickled_without_its_parsed_booster(build_context, learner_class):
    training = build_context("binary", size=3)
    model = learner_class().fit(training)
    assert model.booster is not None
    assert "booster" not in vars(pickle.loads(pickle.dumps(model)))
