"""The behaviour that every learner must have, whichever library implements it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from stacking import (
    GLM,
    Bagged,
    CatBoost,
    Constant,
    Estimator,
    Forest,
    GaussianProcess,
    Kernel,
    LightGBM,
    Linear,
    Network,
    Penalised,
    Seeds,
    Stack,
    StackingError,
    Stage,
    XGBoost,
)
from stacking.scoring.objectives import OBJECTIVE_NAMES
from synthetic_data import SMALL_LIGHTGBM

LEARNERS = {
    "lightgbm": LightGBM(num_leaves=3, n_estimators=30, feature_fraction=0.8),
    "catboost": CatBoost(depth=2, iterations=40),
    "xgboost": XGBoost(max_depth=2, n_estimators=15),
    "linear": Linear(),
    "glm": Linear(penalty=0),
    "banded_glm": GLM(),
    "lasso": Penalised(steps=10),
    "kernel": Kernel(),
    "gaussian_process": GaussianProcess(steps=8),
    "network": Network(width=16, depth=1, epochs=10, min_steps=1, learning_rate=0.01),
    "forest": Forest(20, leaf=40),
    "seeds": Seeds(SMALL_LIGHTGBM, 2),
    "bagged": Bagged(Linear(), 2),
}
LEARNER_NAMES = [*LEARNERS, "sklearn"]
EARLY_STOPPING_NAMES = [name for name, learner in LEARNERS.items() if learner.watches]
LOG_LINK_OBJECTIVES = ["poisson", "gamma", "tweedie"]
UNSUPPORTED_CASES = [
    ("banded_glm", "multiclass"),
    ("banded_glm", "absolute"),
    ("lasso", "multiclass"),
    ("lasso", "absolute"),
    *(("kernel", name) for name in LOG_LINK_OBJECTIVES),
    *(("gaussian_process", name) for name in LOG_LINK_OBJECTIVES),
]


def list_supported_cases(objective_names):
    return [
        (learner_name, objective_name)
        for learner_name in LEARNER_NAMES
        for objective_name in objective_names
        if (learner_name, objective_name) not in UNSUPPORTED_CASES
    ]


def get_learner(name, objective):
    if name != "sklearn":
        return LEARNERS[name]
    if objective.is_classification:
        return Estimator(HistGradientBoostingClassifier(max_iter=15, max_depth=2))
    return Estimator(HistGradientBoostingRegressor(max_iter=15, max_depth=2))


def fit_predict(learner_name, training, x):
    learner = get_learner(learner_name, training.objective)
    learner.check(training.objective, training.data.x)
    return learner.fit(replace(training, size=learner.size)).predict(x, learner.size)


@pytest.mark.parametrize(("learner_name", "objective_name"), list_supported_cases(OBJECTIVE_NAMES))
def test_learner_has_lower_test_loss_than_a_constant(build_context, learner_name, objective_name):
    training = build_context(objective_name)
    test_data = build_context(objective_name, range(600, 900)).data
    predictions = fit_predict(learner_name, training, test_data.x)
    baseline = Constant().fit(training).predict(test_data.x, 1)
    baseline_loss = test_data.compute_mean_loss(training.objective, baseline)
    assert test_data.compute_mean_loss(training.objective, predictions) < 0.98 * baseline_loss


@pytest.mark.parametrize(
    ("learner_name", "objective_name"), list_supported_cases(LOG_LINK_OBJECTIVES)
)
def test_learner_reproduces_the_mean_under_a_log_link(build_context, learner_name, objective_name):
    training = build_context(objective_name)
    predictions = fit_predict(learner_name, training, training.data.x)
    assert predictions.mean() == pytest.approx(training.data.y.mean(), rel=0.2)


@pytest.mark.parametrize(("learner_name", "objective_name"), UNSUPPORTED_CASES)
def test_learner_rejects_an_unsupported_objective(build_context, learner_name, objective_name):
    training = build_context(objective_name)
    with pytest.raises(StackingError, match=f"objective='{objective_name}'"):
        LEARNERS[learner_name].check(training.objective, training.data.x)


@pytest.mark.parametrize("learner_name", EARLY_STOPPING_NAMES)
def test_learner_at_one_size_is_independent_of_later_iterations_and_validation_sets(
    build_context, build_monitor, learner_name
):
    first_set = build_context("binary", range(600, 700)).data
    second_set = build_context("binary", range(700, 800)).data
    learner = LEARNERS[learner_name]
    short_model = learner.fit(build_context("binary", watch=build_monitor([first_set], 3)))
    long_model = learner.fit(build_context("binary", watch=build_monitor([second_set] * 2, 6)))
    x = build_context("binary", range(900)).data.x
    np.testing.assert_array_equal(short_model.predict(x, 3), long_model.predict(x, 3))
    assert not np.array_equal(long_model.predict(x, 3), long_model.predict(x, 6))


@pytest.mark.parametrize("learner_name", [name for name in EARLY_STOPPING_NAMES if name != "seeds"])
def test_learner_reports_the_loss_of_each_validation_set_at_each_size(
    build_context, build_monitor, learner_name
):
    sets = [build_context("binary", rows).data for rows in (range(600, 700), range(700, 900))]
    monitor = build_monitor(sets, 4)
    training = build_context("binary", watch=monitor)
    model = LEARNERS[learner_name].fit(training)
    expected = [
        [data.compute_mean_loss(training.objective, model.predict(data.x, size)) for data in sets]
        for size in range(1, 5)
    ]
    np.testing.assert_allclose(monitor.losses, expected, rtol=1e-5)


@pytest.mark.parametrize("learner_name", LEARNER_NAMES)
def test_learner_predicts_more_positives_when_they_have_more_weight(build_context, learner_name):
    training = build_context("binary")
    data = training.data
    weighted_training = replace(training, data=replace(data, weight=0.2 + 1.6 * data.y))
    unweighted_mean = fit_predict(learner_name, training, data.x).mean()
    weighted_mean = fit_predict(learner_name, weighted_training, data.x).mean()
    assert weighted_mean > unweighted_mean + 0.15


@pytest.mark.parametrize("role", ["exposure", "offset"])
@pytest.mark.parametrize("learner_name", ["lightgbm", "catboost", "xgboost", "linear", "network"])
def test_learner_predicts_counts_in_proportion_to_exposure(table, learner_name, role):
    learners = [LEARNERS[learner_name]]
    stage = Stage("s", "count", learners, objective="poisson", features=["a"], **{role: "exposure"})
    model = Stack([stage], ["count"]).fit(table)
    predictions = model.predict(table)["count"]
    doubled_predictions = model.predict(table.with_columns(pl.col("exposure") * 2))["count"]
    np.testing.assert_allclose(doubled_predictions, 2 * predictions, rtol=1e-5)
    assert predictions.sum() == pytest.approx(table["count"].sum(), rel=0.1)


def test_gamma_objective_rejects_zero_labels(table):
    with pytest.raises(StackingError, match="zero or negative"):
        Stack([Stage("s", "amount", objective="gamma")], ["amount"]).fit(table)


@pytest.fixture(scope="module")
def zero_exposure_table(table):
    return table.with_columns(
        exposure=pl.when(pl.int_range(pl.len()) >= 30).then("exposure").otherwise(0)
    )


@pytest.fixture(scope="module")
def zero_exposure_model(zero_exposure_table):
    stage = Stage("s", "count", [SMALL_LIGHTGBM], exposure="exposure")
    return Stack([stage], ["count"]).fit(zero_exposure_table)


def test_zero_exposure_rows_are_excluded_and_reported(zero_exposure_model):
    assert len(zero_exposure_model.oof) == 870
    assert zero_exposure_model.notes[0].startswith("30 row(s) with zero exposure")


def test_zero_exposure_rows_are_predicted_as_zero(zero_exposure_model, zero_exposure_table):
    predictions = zero_exposure_model.predict(zero_exposure_table.head(30))
    assert predictions["count"].to_list() == [0] * 30
