import pytest
from fake_learners import TimedLearner

from stacking import Constant, Linear, Select, Stack, Stage
from stacking.report.sections import (
    build_diagram,
    build_leaderboard_table,
    build_stage_table,
    build_time_table,
    describe_weak_stages,
)
from synthetic_data import SMALL_LIGHTGBM, make_table


@pytest.fixture(scope="module")
def model():
    stages = [
        Stage("mean", "count", [Constant()], exposure="exposure"),
        Stage("rate", "count", [SMALL_LIGHTGBM, Constant()], exposure="exposure"),
    ]
    table = make_table().select("a", "exposure", "count", weight="now2")
    return Stack(stages, ["count"], metric="poisson", weight="weight").fit(table)


def test_stage_table_omits_only_the_stages_that_are_constant(model):
    assert build_stage_table(model)["stage"].to_list() == ["rate"]


def test_stage_table_loss_matches_the_score_of_the_same_deviance(model):
    assert build_stage_table(model)["loss"].item() == pytest.approx(model.score.score)


def test_weak_stage_warning_names_only_the_stage_without_signal():
    stages = [
        Stage("signal", "value", [Linear(penalty=0)], features=["a"]),
        Stage("noise", "value", [Linear(penalty=0)], features=["b"]),
    ]
    table = build_stage_table(Stack(stages, ["value"]).fit(make_table(200)))
    (warning,) = describe_weak_stages(table)
    assert warning.startswith("The stage 'noise' is no better than a constant")


def test_time_table_omits_constant_members(model):
    assert set(build_time_table(model)["component"]) == {"lightgbm", "features"}


@pytest.fixture(scope="module")
def portfolio_model():
    useless = [TimedLearner(f"useless_{index}", factor=-100) for index in range(19)]
    steps = [
        Stage("mean", "value", [Constant()]),
        Stage("s", "value", [*useless, TimedLearner("useful")], features=["a"], portfolio=True),
        Select("best", ["mean", "s"]),
    ]
    return Stack(steps, ["value"]).fit(make_table(100))


def test_diagram_names_weighted_members_and_counts_outer_folds(portfolio_model):
    descriptions = build_diagram(portfolio_model)["description"].to_list()
    assert descriptions == ["constant", "useful", "selected s (5 of 5); on all rows: s"]


def test_stage_table_names_only_weighted_members(portfolio_model):
    assert build_stage_table(portfolio_model)["member weights"].item() == "useful 100%"


def test_leaderboard_table_starts_with_the_largest_weight(portfolio_model):
    members = build_leaderboard_table(portfolio_model)["member"]
    assert (members[0], len(members)) == ("useful", 20)
