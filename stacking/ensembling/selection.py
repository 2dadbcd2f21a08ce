"""Greedy ensemble selection among many members, regularised by bagging over folds."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from stacking.ensembling.weights import fit_greedy_weights

type Weights = tuple[float, ...]

# Few iterations limit how closely the weights can follow the noise of a small table.
_ITERATION_COUNT = 8
# A member with a lower mean weight adds fits and prediction time, but no accuracy.
_MIN_WEIGHT = 0.08


class SelectionScorer(Protocol):
    """The labels of some rows, and a score of predictions for them."""

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and otherwise -1."""

    def take_rows(self, rows: np.ndarray) -> Self:
        """Return the scorer of the rows at the indices `rows`."""

    def compute_score(self, prediction: np.ndarray) -> float:
        """Return the score of `prediction`, or NaN if it is undefined."""


def select_ensemble(
    member_predictions: Sequence[np.ndarray], scorer: SelectionScorer, row_folds: np.ndarray
) -> tuple[Weights, dict[int, Weights]]:
    """Return the members' weights, and for each fold the weights that were selected without it.

    The first result is the mean of the others, which varies less than one selection on all rows.
    """
    folds = np.unique(row_folds).tolist()
    if len(folds) < 2:
        return _select_on_rows(member_predictions, scorer, np.arange(len(row_folds))), {}
    weights_by_fold = {
        fold: _select_on_rows(member_predictions, scorer, np.flatnonzero(row_folds != fold))
        for fold in folds
    }
    weights = np.mean(list(weights_by_fold.values()), axis=0)
    weights[weights < min(_MIN_WEIGHT, weights.max())] = 0
    return tuple((weights / weights.sum()).tolist()), weights_by_fold


def _select_on_rows(
    member_predictions: Sequence[np.ndarray], scorer: SelectionScorer, rows: np.ndarray
) -> Weights:
    scorer = scorer.take_rows(rows)

    def compute_signed_score(prediction: np.ndarray) -> float:
        score = scorer.compute_score(prediction)
        return -np.inf if np.isnan(score) else scorer.sign * score

    predictions = [prediction[rows] for prediction in member_predictions]
    return fit_greedy_weights(predictions, compute_signed_score, _ITERATION_COUNT)
