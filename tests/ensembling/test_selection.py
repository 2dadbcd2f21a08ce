import numpy as np
import polars as pl

from stacking import GaussianProcess, LightGBM, Linear, Stack, Stage
from stacking.ensembling.selection import select_ensemble
from stacking.scoring.objectives import Objective
from stacking.training.stage_scorer import StageScorer

ROW_FOLDS = np.arange(2000) % 4


def build_scorer(y):
    weight = np.ones(len(y))
    return StageScorer(objective=Objective("regression"), y=y, weight=weight, target_scorer=None)


def test_select_ensemble_weights_members_by_their_precision(rng):
    y = rng.normal(size=2000)
    predictions = [y + rng.normal(0, deviation, 2000) for deviation in (1, 3**0.5, 30)]
    weights, _ = select_ensemble(predictions, build_scorer(y), ROW_FOLDS)
    np.testing.assert_allclose(weights, [0.75, 0.25, 0], atol=0.05)


def test_select_ensemble_blends_each_fold_without_its_labels(rng):
    y = rng.normal(size=2000)
    predictions = list(rng.normal(size=(5, 2000)))
    perturbed_y = np.where(ROW_FOLDS == 1, 10 * predictions[3], y)
    _, expected = select_ensemble(predictions, build_scorer(y), ROW_FOLDS)
    _, actual = select_ensemble(predictions, build_scorer(perturbed_y), ROW_FOLDS)
    assert actual[1] == expected[1]
    assert actual[0] != expected[0]


def test_portfolio_scores_at_chance_on_random_labels(rng):
    table = pl.DataFrame(rng.normal(size=(600, 5))).with_columns(y=rng.integers(2, size=600))
    boosters = [LightGBM(patience=None, n_estimators=5, num_leaves=count) for count in (2, 8, 30)]
    learners = [*boosters, Linear(), GaussianProcess(steps=2)]
    score = Stack([Stage("s", "y", learners, portfolio=True)], ["y"], metric="auc").fit(table).score
    assert abs(score.lift) < 2.5 * score.lift_se
