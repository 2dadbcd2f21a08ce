import polars as pl

from stacking import plots

SCORES = pl.DataFrame(
    [
        (learner, "none", "none", seconds, fold, metric, score)
        for learner, seconds in [("fast", 0.0), ("slow", 2.0)]
        for fold in ("0", "1", "all")
        for metric, score in [("rmse", 3.0), ("mae", 1.0)]
    ],
    ["learner", "encoding", "weight", "seconds", "fold", "metric", "score"],
    orient="row",
)


def test_benchmark_boxes_labels_candidates_by_the_settings_that_vary():
    labels = plots.benchmark_boxes(SCORES).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["fast", "slow"]


def test_error_against_time_shows_the_pooled_first_metric():
    lines = plots.error_against_time(SCORES).axes[0].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[0.01, 3.0]], [[2.0, 3.0]]]
