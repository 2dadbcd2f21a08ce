import inspect

import catboost
import numpy as np
import pytest

from stacking import CatBoost
from stacking.learners.trees.catboost_parameters import PARAMETER_TABLE


def test_catboost_alias_table_matches_the_library():
    expected = {
        "verbose_eval": "verbose_eval",
        "silent": "silent",
        "scale_pos_weight": "scale_pos_weight",
    }
    for name in inspect.signature(catboost.CatBoostClassifier).parameters.keys() - expected.keys():
        parameters = {name: "Silent" if name == "logging_level" else True}
        catboost.core._process_synonyms(parameters)
        (expected[name],) = parameters
    assert expected == PARAMETER_TABLE.canonical_names


def test_catboost_treats_aliases_like_canonical_names(build_context):
    training = build_context("regression", size=3)
    canonical = CatBoost(learning_rate=0.5, random_seed=1, depth=2, loss_function="MAE")
    aliased = CatBoost(eta=0.5, random_state=1, max_depth=2, objective="MAE")
    x = training.data.x
    np.testing.assert_array_equal(
        aliased.fit(training).predict(x, 3), canonical.fit(training).predict(x, 3)
    )


@pytest.mark.parametrize(
    "parameters",
    [{}, {"verbose": False}, {"verbose": 0}, {"silent": True}, {"verbose_eval": False}],
)
def test_catboost_prints_nothing_when_silenced(build_context, build_monitor, capfd, parameters):
    monitor = build_monitor([build_context("regression", range(600, 700)).data], 2)
    CatBoost(**parameters).fit(build_context("regression", watch=monitor))
    assert capfd.readouterr().out == ""


def test_catboost_prints_progress_when_verbose(build_context, capfd):
    CatBoost(verbose=True).fit(build_context("regression", size=2))
    assert "learn:" in capfd.readouterr().out
