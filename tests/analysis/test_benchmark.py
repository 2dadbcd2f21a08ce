import polars as pl
import pytest

from stacking import (
    Balanced,
    Folds,
    Forest,
    Linear,
    Stack,
    StackingError,
    Stage,
    TargetEncode,
    benchmark,
    evaluate,
    grid,
    learning_curve,
    three_way,
    tree_curve,
)
from synthetic_data import SMALL_LIGHTGBM, make_table


def test_three_way_trains_with_the_stack_weight():
    table = make_table(800).select("a", "b", "flag", weight=1 + 9 * pl.col("flag"))
    stage = Stage("p", "flag", [Linear(penalty=0)], features=["a", "b"])
    weighted_stage = Stage("p", "flag", [Linear(penalty=0)], features=["a", "b"], weight="weight")

    threshold = three_way(Stack([stage], ["flag"], weight="weight"), table)["threshold"].item()

    expected = three_way(Stack([weighted_stage], ["flag"]), table)["threshold"].item()
    assert threshold == pytest.approx(expected)
    assert threshold > 0.8


def test_tree_curve_shows_the_selected_member_of_a_tuned_stage():
    stage = Stage("tuned", "flag", [Forest(5, leaf=150), Forest(10, leaf=10)], blend=False)
    model = Stack([stage], ["flag"]).fit(make_table().select("a", "b", "flag"))
    assert model.fold_states[0]["tuned"].member_weights == (0, 1)

    last_point = tree_curve(model, "tuned").row(-1, named=True)

    assert last_point["score"] == pytest.approx(model.score.folds[0])
    assert last_point["learner"] == "tuned.forest2"


def test_tree_curve_improves_to_the_score_of_the_first_fold(forest_model):
    scores = tree_curve(forest_model, "p")["score"]
    assert scores[-1] == pytest.approx(forest_model.score.folds[0])
    assert scores[-1] < scores[0]


def test_tree_curve_rejects_time_ordered_folds(binary_table):
    stack = Stack([Stage("p", "flag", [Forest(3)])], ["flag"], Folds(3, time="day"))
    model = stack.fit(binary_table.with_row_index("day"))
    with pytest.raises(StackingError, match="time='day'"):
        tree_curve(model, "p")


def test_three_way_finds_a_useful_threshold(forest_model, binary_table):
    result = three_way(forest_model.stack, binary_table).row(0, named=True)
    assert result["auc"] > 0.7
    assert 0.35 < result["threshold"] < 0.75
    assert result["error"] < 0.35


@pytest.fixture(scope="module")
def benchmark_result(binary_table):
    return benchmark(
        binary_table,
        "flag",
        {"forest": Forest(3, leaf=10), "glm": Linear(penalty=0)},
        encodings={"none": [], "target": [TargetEncode()]},
        weights={"none": None, "balanced": Balanced},
        subsets={"high": pl.col("a") > 0},
        test=binary_table,
    )


def test_benchmark_has_a_row_per_candidate_fold_and_subset(benchmark_result):
    scores = benchmark_result.scores
    assert set(scores["fold"]) == {"0", "1", "2", "3", "4", "all", "holdout"}
    assert set(scores["metric"]) == {"log_loss", "log_loss high"}
    assert len(scores) == 8 * 7 * 2


def test_benchmark_matches_a_single_stage_stack(benchmark_result, binary_table):
    stack = Stack([Stage("p", "flag", [Linear(penalty=0)])], ["flag"])
    row = benchmark_result.summary().filter(learner="glm", encoding="none", weight="none")
    assert row["log_loss"].item() == pytest.approx(evaluate(stack, binary_table).score)


def test_learning_curve_improves_with_more_rows(binary_table):
    scores = learning_curve(binary_table, "flag", {"trees": SMALL_LIGHTGBM}, [0.05, 1.0])["score"]
    assert scores[1] < scores[0]


def test_grid_without_blending_selects_the_best_setting(binary_table):
    stage = Stage("p", "flag", grid(Linear, penalty=[100, 0.001]), blend=False)
    model = Stack([stage], ["flag"]).fit(binary_table)
    assert {fold_state["p"].member_weights for fold_state in model.fold_states} == {(0, 1)}
