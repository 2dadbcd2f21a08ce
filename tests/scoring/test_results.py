import numpy as np
import polars as pl
import pytest

from stacking.scoring.metrics import get_metric
from stacking.scoring.results import ScoredPredictions
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target


@pytest.fixture
def scored():
    scorer = Scorer(
        metric=get_metric("accuracy"),
        targets=(Target("y", "binary", ("a", "b")),),
        truths=(np.array([0.0, 1.0, 0.0, 1.0]),),
        weight=np.ones(4),
        group=np.arange(4),
    )
    return ScoredPredictions(
        scorer=scorer,
        final_predictions=[pl.Series(list("abbb"))],
        raw_predictions=[pl.Series([0.1, 0.4, 0.3, 0.9])],
        baseline=[pl.Series(list("aaaa"))],
        fold=np.array([0, 0, 1, 1]),
    )


def test_compute_score_reports_pooled_and_fold_scores(scored):
    score = scored.compute_score()
    assert (score.score, score.baseline, score.lift) == (0.75, 0.5, 0.25)
    assert (score.folds, score.baseline_folds) == ([1, 0.5], [0.5, 0.5])


def test_with_metric_scores_raw_predictions_if_it_reads_probabilities(scored):
    assert scored.with_metric("auc").metric_value == 1


def test_with_metric_scores_final_predictions_if_it_reads_labels(scored):
    assert scored.with_metric("tpr").metric_value == 1
