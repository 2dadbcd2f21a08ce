import pytest
from fake_learners import CLOCK, TimedLearner

from stacking import Stack, Stage

LEARNERS = [TimedLearner("counted"), TimedLearner("other")]


def count_inner_fits(stages, table, inner_folds):
    CLOCK.fitted_names.clear()
    Stack(stages, ["y"], inner_folds=inner_folds).fit(table)
    return CLOCK.fitted_names.count("counted") - 5


@pytest.mark.parametrize(("inner_folds", "expected"), [(None, 10), (4, 10), (2, 5), (1, 3)])
def test_inner_folds_limit_the_pair_fits(table, inner_folds, expected):
    assert count_inner_fits([Stage("s", "y", LEARNERS)], table, inner_folds) == expected


def test_upstream_stage_keeps_all_inner_folds(table):
    second = Stage("second", "y", [TimedLearner("top")], uses=["first"])
    assert count_inner_fits([Stage("first", "y", LEARNERS), second], table, 1) == 10
