"""Each parameter takes effect as its library documents, or is rejected before the first fit."""

from dataclasses import replace

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import metrics
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

from stacking import (
    Bagged,
    Balanced,
    CatBoost,
    Estimator,
    Forest,
    Kernel,
    LightGBM,
    Linear,
    Penalised,
    Search,
    Seeds,
    Stack,
    StackingError,
    Stage,
    XGBoost,
)

BOOSTER_CLASSES = [LightGBM, CatBoost, XGBoost]
FOREST_MODE = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}


def describe_case(value):
    if hasattr(value, "parameters"):
        return f"{value.name}{value.parameters}".replace(" ", "")
    return getattr(value, "name", None)


def fit_predict(learner, training, size=None):
    learner.check(training.objective, training.data.x.take_rows(np.arange(0)))
    size = size or learner.size
    return learner.fit(replace(training, size=size)).predict(training.data.x, size)


def replace_data(training, **changes):
    return replace(training, data=replace(training.data, **changes))


@pytest.fixture
def positive_training(build_context):
    """Return a regression stage's context, with positive labels whose mean is far from 1."""
    training = build_context("regression")
    return replace_data(training, y=150 * np.exp(training.data.y / 4))


@pytest.mark.parametrize(
    "learner",
    [
        LightGBM(objective="poisson"),
        LightGBM(application="Tweedie", tweedie_variance_power=1.2),
        LightGBM(objective="gamma", metric="rmse"),
        LightGBM(objective="poisson", **FOREST_MODE),
        CatBoost(loss_function="Poisson", depth=2),
        CatBoost(objective=catboost.metrics.Tweedie(variance_power=1.3), depth=2),
        XGBoost(objective="reg:gamma", max_depth=2),
        XGBoost(objective="count:poisson", max_depth=2),
        XGBoost(objective="reg:tweedie", max_depth=2),
    ],
    ids=describe_case,
)
def test_log_link_objective_predicts_the_mean_in_a_regression_stage(positive_training, learner):
    predictions = fit_predict(learner, positive_training, 40)
    y = positive_training.data.y
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.1)
    assert metrics.r2_score(y, predictions) > 0.2


@pytest.mark.parametrize(
    "learner",
    [
        LightGBM(objective="quantile", alpha=0.9, num_leaves=3),
        CatBoost(loss_function="Quantile:alpha=0.9", depth=2),
        XGBoost(objective="reg:quantileerror", quantile_alpha=0.9, max_depth=2),
    ],
    ids=describe_case,
)
def test_quantile_objective_is_stopped_on_its_own_loss(table, learner):
    rows = table.head(400)
    oof = Stack([Stage("s", "value", [learner], features=["a"])], ["value"]).fit(rows).oof
    assert (oof["s"] > oof["value"]).mean() == pytest.approx(0.9, abs=0.06)


def compute_accuracy(y, probabilities):
    return metrics.accuracy_score(y, probabilities > 0.5)


@pytest.mark.parametrize(
    ("learner", "objective_name", "compute_score"),
    [
        (LightGBM(metric="auc"), "binary", metrics.roc_auc_score),
        (LightGBM(metrics=["auc", "binary_error"]), "binary", metrics.roc_auc_score),
        (LightGBM(metric="binary_error"), "binary", compute_accuracy),
        (LightGBM(metric="None"), "regression", metrics.r2_score),
        (CatBoost(eval_metric="R2"), "regression", metrics.r2_score),
        (CatBoost(eval_metric="Accuracy"), "binary", compute_accuracy),
        (CatBoost(eval_metric="AUC", metric_period=5), "binary", metrics.roc_auc_score),
        (CatBoost(custom_metric=["R2", "MAE"]), "regression", metrics.r2_score),
        (XGBoost(eval_metric="auc"), "binary", metrics.roc_auc_score),
        (XGBoost(eval_metric=["logloss", "error"]), "binary", compute_accuracy),
    ],
    ids=describe_case,
)
def test_booster_reports_a_loss_that_falls_as_its_metric_improves(
    build_context, build_monitor, learner, objective_name, compute_score
):
    data = build_context(objective_name, range(600, 900)).data
    monitor = build_monitor([data], 12)
    training = build_context(objective_name, watch=monitor)
    learner.check(training.objective, data.x)
    model = learner.fit(training)
    scores = [compute_score(data.y, model.predict(data.x, size)) for size in range(1, 13)]
    assert np.corrcoef(np.ravel(monitor.losses), scores)[0, 1] < -0.99


@pytest.mark.parametrize(
    "learner",
    [
        LightGBM(early_stopping_rounds=7),
        LightGBM(n_iter_no_change=7, patience=7),
        CatBoost(early_stopping_rounds=7, use_best_model=True),
        CatBoost(od_type="Iter", od_wait=7),
        XGBoost(early_stopping_rounds=7),
    ],
    ids=describe_case,
)
def test_early_stopping_rounds_sets_the_patience(build_context, learner):
    class Monitor:
        sets = (build_context("regression", range(600, 700)).data,)

        def record(self, losses, patience):
            self.patience = patience
            return False

    training = build_context("regression", watch=Monitor())
    learner.check(training.objective, training.data.x)
    learner.fit(training)
    assert training.watch.patience == 7


@pytest.mark.parametrize(
    "learner",
    [
        LightGBM(boosting="DART"),
        LightGBM(early_stopping_rounds=0),
        XGBoost(rate_drop=0.1),
        XGBoost(one_drop=True),
        CatBoost(model_shrink_rate=0.1),
        CatBoost(langevin=True),
        CatBoost(use_best_model=False),
    ],
    ids=describe_case,
)
def test_booster_that_cannot_be_truncated_is_not_stopped_early(build_context, learner):
    training = build_context("regression")
    learner.check(training.objective, training.data.x)
    assert not learner.watches


@pytest.mark.parametrize("learner_class", BOOSTER_CLASSES)
def test_num_boost_round_sets_the_size(learner_class):
    assert learner_class(patience=None, num_boost_round=7).size == 7


@pytest.mark.parametrize("learner_class", BOOSTER_CLASSES)
def test_canonical_name_overrides_its_alias(build_context, learner_class):
    training = build_context("regression")
    expected = fit_predict(learner_class(learning_rate=0.5), training, 2)
    predictions = fit_predict(learner_class(learning_rate=0.5, eta=0.01), training, 2)
    np.testing.assert_array_equal(predictions, expected)


@pytest.mark.parametrize("learner_class", BOOSTER_CLASSES)
def test_booster_rejects_a_misspelt_name(learner_class):
    with pytest.raises(StackingError, match="Did you mean 'max_depth'"):
        learner_class(max_dept=2)


@pytest.mark.parametrize(
    "learner",
    [
        LightGBM(categorical_feature=["colour"]),
        LightGBM(categorical_feature="auto"),
        LightGBM(cat_feature="name:colour"),
        CatBoost(cat_features=["colour"]),
        CatBoost(cat_features=[2]),
    ],
    ids=describe_case,
)
def test_booster_accepts_a_list_of_its_categorical_columns(build_context, learner):
    training = build_context("regression")
    expected = fit_predict(type(learner)(), training, 3)
    np.testing.assert_array_equal(fit_predict(learner, training, 3), expected)


def test_regularised_xgboost_matches_a_native_fit(positive_training):
    data = positive_training.data
    parameters = {"reg_alpha": 500, "gamma": 1000, "base_score": 100, "max_depth": 2}
    matrix = xgboost.DMatrix(data.x.values[:, :2], data.y)
    expected = xgboost.train(parameters | {"nthread": 1}, matrix, 5).predict(matrix)
    training = replace_data(positive_training, x=data.x.take_columns([0, 1]))
    np.testing.assert_allclose(fit_predict(XGBoost(**parameters), training, 5), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "parameters",
    [{"objective": "poisson"}, {"objective": "huber", "alpha": 20}, {"boost_from_average": False}],
)
def test_lightgbm_objective_matches_a_native_fit(positive_training, parameters):
    data = positive_training.data
    dataset = lightgbm.Dataset(data.x.values, data.y, categorical_feature=[2])
    expected = lightgbm.train(parameters | {"verbosity": -1}, dataset, 5).predict(data.x.values)
    predictions = fit_predict(LightGBM(**parameters), positive_training, 5)
    np.testing.assert_allclose(predictions, expected, rtol=1e-4)


REJECTED_CASES = [
    (LightGBM(objective="poisson"), {"target": "value"}, "negative"),
    (LightGBM(objective="poisson"), {"offset": "exposure"}, "log link"),
    (LightGBM(objective="l2"), {"objective": "poisson"}, "identity link"),
    (LightGBM(objective="l2"), {"target": "flag"}, "logit link"),
    (LightGBM(objective="multiclassova"), {"target": "kind"}, "not a supported objective"),
    (LightGBM(num_class=5), {"target": "kind"}, "num_class=5"),
    (LightGBM(reg_sqrt=True), {}, "reg_sqrt"),
    (LightGBM(sigmoid=2), {"target": "flag"}, "sigmoid"),
    (LightGBM(**FOREST_MODE), {"offset": "exposure"}, "offset"),
    (LightGBM(boosting="rf"), {}, "bagging"),
    (LightGBM(mc=[1, 0, 0]), {"rising": ["b"]}, "would replace"),
    (LightGBM(mc=[1, 0, 0]), {"prepare": [Search()]}, "by index"),
    (LightGBM(categorical_feature=["a"]), {}, "lists 'a'"),
    (LightGBM(metric="rmsee"), {}, "unknown"),
    (LightGBM(num_leaves=1), {}, "num_leaves"),
    (LightGBM(n_estimators=0), {}, "n_estimators=0"),
    (LightGBM(ignore_column=[0]), {}, "features"),
    (LightGBM(patience=5, early_stopping_rounds=9), {}, "contradicts"),
    (LightGBM(boosting="dart", early_stopping_rounds=9), {}, "no effect"),
    (CatBoost(loss_function="RMSE"), {"objective": "poisson"}, "identity link"),
    (CatBoost(loss_function="RMSEWithUncertainty"), {}, "not a supported objective"),
    (CatBoost(monotone_constraints=[1, 0, 0]), {"falling": ["b"]}, "would replace"),
    (CatBoost(cat_features=["a"]), {}, "lists 'a'"),
    (CatBoost(patience=None, use_best_model=True), {}, "needs early stopping"),
    (CatBoost(eval_metric="Rsquared"), {}, "Rsquared"),
    (CatBoost(depth=40), {}, "depth"),
    (CatBoost(od_pval=0.01), {}, "patience"),
    (XGBoost(objective="binary:hinge"), {"target": "flag"}, "not a supported objective"),
    (XGBoost(objective="reg:gamma"), {}, "zero or negative"),
    (XGBoost(booster="gblinear"), {"falling": ["a"]}, "ignores monotone"),
    (XGBoost(monotone_constraints={"a": 1}), {}, "rising"),
    (XGBoost(rate_drop=0.1, early_stopping_rounds=5), {}, "no effect"),
    (XGBoost(eval_metric="rmsee"), {}, "rmsee"),
    (XGBoost(missing=-999), {}, "null"),
    (XGBoost(subsample=2), {}, "subsample"),
    (Linear(parameters={"family": "gamma"}), {}, "log link"),
    (Linear(parameters={"link": "identity"}), {"objective": "poisson"}, "identity link"),
    (Linear(parameters={"family": "gama"}), {}, "invalid"),
    (Linear(parameters={"formula": "y ~ a"}), {}, "features"),
    (Linear(parameters={"alpha": 1}), {}, "penalty"),
    (Linear(parameters={"fit_intercept": False}), {}, "not supported"),
    (Linear(parameters={"max_itr": 5}), {}, "Did you mean 'max_iter'"),
    (Linear(parameters={"C": 5}), {"target": "kind"}, "penalty"),
    (Linear(parameters={"solver": "unknown"}), {}, "solver"),
    (Linear(l1_ratio=1), {"objective": "absolute"}, "l1_ratio"),
    (Penalised(steps=0), {}, "steps=0"),
    (Kernel(width=0), {}, "width=0"),
    (Forest(trees=0), {}, "trees=0"),
    (Bagged(Linear(), 0), {}, "n=0"),
    (Seeds(LightGBM(objective="poisson")), {"target": "value"}, "negative"),
    (Estimator(KNeighborsRegressor()), {"weight": "exposure"}, "sample_weight"),
    (Balanced(KNeighborsRegressor()), {}, "sample_weight"),
]


@pytest.mark.parametrize(("learner", "options", "message"), REJECTED_CASES, ids=describe_case)
def test_parameter_is_rejected_before_the_first_fit(table, learner, options, message):
    stage = Stage(
        "s", learners=[learner], features=["a", "b", "colour"], **{"target": "count"} | options
    )
    with pytest.raises(StackingError, match=message):
        Stack([stage], [stage.target]).prepare_dataset(table)


def test_stage_objective_that_an_error_recommends_accepts_the_glum_family(table):
    learner = Linear(penalty=0, parameters={"family": "poisson"})
    stage = Stage("s", "count", [learner], objective="poisson", features=["a"])
    oof = Stack([stage], ["count"]).fit(table).oof
    assert oof["s"].mean() == pytest.approx(table["count"].mean(), rel=0.02)


LEARNERS = [
    LightGBM(num_leaves=4, n_estimators=30),
    CatBoost(depth=3, iterations=30),
    XGBoost(max_depth=2, n_estimators=15),
    Linear(knots=3),
    Linear(penalty=0),
    Penalised(steps=10),
    Kernel(),
    Forest(20, leaf=20),
]
OFFSET_LEARNERS = [learner for learner in LEARNERS if not isinstance(learner, Kernel | Forest)]
ABSOLUTE_LEARNERS = [learner for learner in LEARNERS if not isinstance(learner, Penalised)]


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (0, 1e-9), (-1e15, 1e12)])
@pytest.mark.parametrize(
    ("learner", "objective_name"),
    [(learner, "regression") for learner in LEARNERS]
    + [(learner, "absolute") for learner in ABSOLUTE_LEARNERS],
    ids=describe_case,
)
def test_learner_follows_a_shift_and_scaling_of_the_labels(
    build_context, learner, objective_name, shift, scale
):
    training = build_context(objective_name, range(200))
    expected = fit_predict(learner, training)
    predictions = fit_predict(learner, replace_data(training, y=shift + scale * training.data.y))
    assert np.abs((predictions - shift) / scale - expected).mean() < 0.02


@pytest.mark.parametrize("learner", ABSOLUTE_LEARNERS, ids=describe_case)
def test_learner_predicts_the_median_under_the_absolute_loss(build_context, rng, learner):
    training = build_context("absolute")
    y = training.data.x.values[:, 0] + rng.lognormal(0, 2, len(training.data))
    predictions = fit_predict(learner, replace_data(training, y=y))
    assert (predictions > y).mean() == pytest.approx(0.5, abs=0.15)
    assert np.abs(predictions - y).mean() < np.abs(np.median(y) - y).mean()


@pytest.mark.parametrize("learner", OFFSET_LEARNERS, ids=describe_case)
def test_learner_with_an_offset_fits_the_residuals(build_context, rng, learner):
    training = build_context("regression")
    offset = rng.normal(100, 10, len(training.data))
    x = replace(training.data.x, offset=offset)
    predictions = fit_predict(learner, replace_data(training, x=x, y=training.data.y + offset))
    assert np.abs(predictions - offset - fit_predict(learner, training)).mean() < 0.02


@pytest.mark.parametrize("objective_name", ["regression", "absolute", "binary", "poisson"])
@pytest.mark.parametrize("learner", LEARNERS, ids=describe_case)
def test_learner_obeys_or_rejects_a_monotone_constraint(build_context, learner, objective_name):
    training = build_context(objective_name)
    x = training.data.x.take_columns([2, 0, 1])
    # The labels increase with this column, so the constraint is binding.
    x = replace(
        x, columns=(x.columns[0], replace(x.columns[1], monotone_constraint=-1), x.columns[2])
    )
    training = replace(replace_data(training, x=x), size=learner.size)
    try:
        learner.check(training.objective, x)
    except StackingError:
        assert isinstance(learner, Kernel) or objective_name == "absolute"
        return
    model = learner.fit(training)
    predictions = []
    for value in np.linspace(-3, 3, 7):
        values = x.values.copy()
        values[:, 1] = value
        predictions.append(model.predict(replace(x, values=values), learner.size))
    assert np.diff(predictions, axis=0).max() <= 1e-6


@pytest.mark.parametrize(
    "build_learner",
    [
        lambda seed: LightGBM(random_state=seed, subsample=0.5, subsample_freq=1),
        lambda seed: CatBoost(random_state=seed, depth=2),
        lambda seed: XGBoost(random_state=seed, subsample=0.5),
        lambda seed: Estimator(ExtraTreesRegressor(2, max_depth=2, random_state=seed)),
    ],
)
def test_configured_seed_replaces_the_seed_of_the_fit(build_context, build_learner):
    def predict(configured_seed, fit_seed):
        return fit_predict(
            build_learner(configured_seed), build_context("regression", seed=fit_seed), 3
        )

    np.testing.assert_array_equal(predict(1, 5), predict(1, 6))
    assert not np.array_equal(predict(1, 5), predict(2, 5))
    assert not np.array_equal(predict(None, 5), predict(None, 6))


@pytest.mark.parametrize("target", ["flag", "kind", "value"])
def test_lasso_path_continues_past_its_empty_start(table, target):
    stage = Stage("s", target, [Linear(l1_ratio=1)], features=["a", "b", "colour"])
    model = Stack([stage], [target]).fit(table.head(200))
    assert all(state["s"].member_sizes[0] > 3 for state in model.fold_states)
