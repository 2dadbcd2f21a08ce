import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stacking import Linear, StackClassifier, StackingError, StackRegressor
from synthetic_data import make_reviews, make_table

TABLE = make_table(200)
FEATURES = TABLE.select("a", "colour").to_pandas()
FAST = {"effort": "quick", "folds": 3, "n_jobs": 1}
NUMBERS = TABLE.select("a", "b").to_numpy()
VALUES = TABLE["value"].to_numpy()


@parametrize_with_checks(
    [StackClassifier(**FAST), StackRegressor(**FAST)],
    expected_failed_checks=lambda estimator: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "Repeating a row changes the folds, and weighting it does not.",
    ),
)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def classifier():
    groups = TABLE["town"].to_numpy()
    return StackClassifier(effort="light", folds=3).fit(FEATURES, TABLE["kind"], groups=groups)


def test_classifier_keeps_each_group_in_one_fold(classifier):
    assert classifier.model_.oof.n_unique(["(group)", "fold"]) == TABLE["town"].n_unique()


def test_classifier_predicts_string_labels_from_table_with_strings(classifier):
    assert np.mean(classifier.predict(FEATURES) == TABLE["kind"].to_numpy()) > 0.55


def test_classifier_nested_score_beats_baseline(classifier):
    assert classifier.score_.lift > 0


def test_pickled_estimator_predicts_without_the_training_outcomes():
    # The model stores quantiles of the features, which have four decimals like the values.
    y = np.pi * VALUES
    estimator = StackRegressor(**FAST).fit(FEATURES, y)
    content = pickle.dumps(estimator)
    assert not any(value.tobytes() in content for value in y[y != 0])
    np.testing.assert_array_equal(
        pickle.loads(content).predict(FEATURES), estimator.predict(FEATURES)
    )
    assert len(estimator.model_.oof) == len(y)


def test_pipeline_routes_groups_and_weights_to_the_estimator(rng):
    metadata = {"groups": np.arange(200) // 5, "sample_weight": rng.uniform(1, 2, 200)}
    with config_context(enable_metadata_routing=True):
        regressor = StackRegressor(**FAST).set_fit_request(sample_weight=True)
        results = cross_validate(
            make_pipeline(StandardScaler().set_fit_request(sample_weight=False), regressor),
            NUMBERS,
            VALUES,
            cv=GroupKFold(2),
            scoring=lambda estimator, X, y: 0.0,
            params=metadata,
            return_estimator=True,
            return_indices=True,
        )
    oof = results["estimator"][0][-1].model_.oof
    rows = results["indices"]["train"][0]
    np.testing.assert_array_equal(oof["weight"], metadata["sample_weight"][rows])
    assert oof.n_unique(["(group)", "fold"]) == len(set(metadata["groups"][rows]))


def test_grid_search_selects_the_learner_that_fits():
    grid = {"learners": [[Linear(penalty=1e6)], [Linear(penalty=0)]]}
    search = GridSearchCV(StackRegressor(**FAST), grid, cv=2, refit=False).fit(NUMBERS, VALUES)
    assert search.best_index_ == 1


def test_calibrated_classifier_is_scored_by_cross_validation():
    calibrated = CalibratedClassifierCV(StackClassifier(**FAST), cv=2)
    scores = cross_val_score(calibrated, NUMBERS, TABLE["flag"], cv=2, scoring="roc_auc")
    assert scores.min() > 0.65


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3)])
def test_scored_folds_are_the_test_folds_of_the_splitter(cv):
    oof = StackRegressor(**FAST, cv=cv).fit(NUMBERS, VALUES).model_.oof
    folds = [fold["row"].to_list() for fold in oof.sort("fold", "row").partition_by("fold")]
    assert folds == [test.tolist() for _, test in cv.split(NUMBERS)]


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (KFold(2), "has 2 split"),
        (2, "has 2 split"),
        (LeaveOneOut(), "more than 20 split"),
        (RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), "in several test folds"),
        (TimeSeriesSplit(3, gap=2), "in no test fold"),
        ([(train[1:], test) for train, test in KFold(3).split(NUMBERS)], "all the rows outside"),
    ],
)
def test_splitter_that_cannot_be_nested_is_rejected(cv, message):
    with pytest.raises(StackingError, match=message):
        StackRegressor(**FAST, cv=cv).fit(NUMBERS, VALUES)


def test_splits_that_separate_a_group_are_rejected():
    estimator = StackRegressor(**FAST, cv=list(KFold(3).split(NUMBERS)))
    with pytest.raises(StackingError, match="group in different folds"):
        estimator.fit(NUMBERS, VALUES, np.arange(200) % 10)


def test_feature_importances_are_proportional_to_linear_effects_after_pickling(rng):
    x = np.c_[rng.normal(size=(200, 2)), np.ones(200)]
    estimator = StackRegressor(**FAST, learners=[Linear(penalty=0)]).fit(x, x @ [1, 3, 0])
    importances = pickle.loads(pickle.dumps(estimator)).feature_importances_
    np.testing.assert_allclose(importances, [0.25, 0.75, 0], atol=0.06)


def test_indices_declare_text_and_categorical_columns_of_an_array(rng):
    reviews = make_reviews(rng, 60)
    x = np.array([reviews["review"].to_list(), [1, 2, 3] * 20], dtype=object).T
    classifier = StackClassifier(**FAST, text=0, categorical=[1]).fit(x, reviews["y"])
    stack = classifier.model_.stack
    assert (stack.text_columns, stack.categorical_columns) == (["x0"], ["x1"])
    assert classifier.predict(x[:2]).shape == classifier.feature_importances_.shape == (2,)


def test_none_selects_no_text_or_categorical_column():
    regressor = StackRegressor(**FAST, text=None, categorical=None).fit(NUMBERS, VALUES)
    assert regressor.model_.schema.column_types == {"x0": "number", "x1": "number"}
