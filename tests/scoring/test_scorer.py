import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance

from stacking import Metric, StackingError
from stacking.scoring.metrics import get_metric
from stacking.scoring.scorer import JACKKNIFE_BLOCK_COUNT, Scorer
from stacking.scoring.targets import Target


def build_scorer(metric, *truths, classes=(), exposure=None):
    task = "binary" if classes else "regression"
    row_count = len(truths[0])
    return Scorer(
        metric=get_metric(metric),
        targets=tuple(Target(f"y{index}", task, classes) for index in range(len(truths))),
        truths=tuple(np.array(y_true, dtype=float) for y_true in truths),
        weight=np.ones(row_count),
        group=np.arange(row_count),
        exposure=exposure,
    )


def compute_mean_absolute_error(y_true, y_pred, weight):
    return np.average(np.abs(y_true - y_pred), weights=weight)


@pytest.mark.parametrize("metric", ["mae", Metric("error", compute_mean_absolute_error)])
@pytest.mark.parametrize("rows_per_group", [1, 2])
def test_compute_difference_matches_paired_standard_error_of_groups(metric, rows_per_group, rng):
    group_count = JACKKNIFE_BLOCK_COUNT
    y_true, prediction, baseline = rng.normal(size=(3, group_count))
    differences = np.abs(y_true - baseline) - np.abs(y_true - prediction)
    rows = np.repeat(np.arange(group_count), rows_per_group)
    scorer = build_scorer(metric, y_true).take_rows(rows)
    result = scorer.compute_difference([pl.Series(prediction[rows])], [pl.Series(baseline[rows])])
    assert result.value == pytest.approx(differences.mean())
    assert result.standard_error == pytest.approx(differences.std(ddof=1) / group_count**0.5)


def test_compute_score_averages_targets_over_their_labelled_rows():
    scorer = build_scorer("mae", [1, 3, np.nan], [np.nan, np.nan, 10])
    assert scorer.compute_score([pl.zeros(3, eager=True)] * 2) == (2 + 10) / 2


def test_compute_score_takes_deviance_on_rate(rng):
    counts = rng.poisson(2, 50)
    prediction, exposure = rng.uniform(0.5, 2, (2, 50))
    expected = mean_poisson_deviance(
        counts / exposure, prediction / exposure, sample_weight=exposure
    )
    scorer = build_scorer("poisson", counts, exposure=exposure)
    assert scorer.compute_score([pl.Series(prediction)]) == pytest.approx(expected)


def test_exact_match_needs_all_targets_of_a_row_to_be_correct():
    scorer = build_scorer("exact_match", [0, 0, 1, 0], [0, 1, 1, np.nan], classes=("a", "b"))
    assert scorer.compute_score([pl.Series(list("aaaa"))] * 2) == pytest.approx(1 / 3)


def test_select_target_rejects_unknown_name():
    with pytest.raises(StackingError, match=r"no target 'z'.*'y0'"):
        build_scorer("mae", [1, 2]).select_target("z")


def test_compute_standard_error_matches_that_of_a_mean(rng):
    y_true, prediction = rng.normal(size=(2, 50))
    standard_error = build_scorer("mae", y_true).compute_standard_error([pl.Series(prediction)])
    assert standard_error == pytest.approx(np.abs(y_true - prediction).std(ddof=1) / 50**0.5)
