"""The constant baseline that scores are compared with."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stacking.scoring.metrics import Metric
from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import to_prediction_column
from stacking.scoring.scorer import Scorer
from stacking.tables.categories import to_label_column

# The best constant label is searched for among this many of the most frequent classes.
MAX_CANDIDATE_CLASS_COUNT = 10


def predict_constant_baseline(
    scorer: Scorer, splits: Sequence[tuple[np.ndarray, np.ndarray]]
) -> list[pl.Series]:
    """Return the out-of-fold predictions of the best constant, as one column per target.

    Each of `splits` is a pair of training and validation row indices. The columns hold all
    validation rows in ascending order.
    """
    row_order = np.argsort(np.concatenate([validation_rows for _, validation_rows in splits]))
    columns = []
    for target in scorer.targets:
        target_scorer = scorer.select_target(target.name)
        fold_predictions = [
            _predict_constant(target_scorer, training_rows, validation_rows)
            for training_rows, validation_rows in splits
        ]
        columns.append(pl.concat(fold_predictions).gather(row_order))
    return columns


def _predict_constant(
    scorer: Scorer, training_rows: np.ndarray, validation_rows: np.ndarray
) -> pl.Series:
    """Predict `validation_rows` of a one-target scorer by the best constant of `training_rows`."""
    target = scorer.targets[0]
    exposure = None if target.classes else scorer.exposure
    labelled_rows = training_rows[~np.isnan(scorer.truths[0][training_rows])]
    y_true = scorer.truths[0][labelled_rows]
    weight = scorer.weight[labelled_rows]
    if not len(labelled_rows):
        y_true = np.zeros(1)
        weight = np.ones(1)
    elif exposure is not None:
        y_true = y_true / exposure[labelled_rows]
        weight = weight * exposure[labelled_rows]

    row_count = len(validation_rows)
    if scorer.metric.reads == "label":
        class_code = _select_best_class(scorer.metric, y_true, weight)
        return to_label_column(np.full(row_count, class_code), target.classes)
    if target.task == "multiclass":
        constant = Objective("multiclass", target.classes).compute_best_constant(y_true, weight)
    else:
        compute_constant = (
            scorer.metric.best_constant or Objective("regression").compute_best_constant
        )
        constant = np.asarray(compute_constant(y_true, weight))
    column = to_prediction_column(np.zeros((row_count, *constant.shape)) + constant, target.classes)
    return column if exposure is None else column * exposure[validation_rows]


def _select_best_class(metric: Metric, y_true: np.ndarray, weight: np.ndarray) -> int:
    """Return the class code that scores best as a constant. Ties go to the more frequent class."""

    def compute_signed_score(class_code: int) -> float:
        score = metric(y_true, np.full(len(y_true), class_code), weight)
        return score if metric.higher_is_better else -score

    class_weights = np.bincount(y_true.astype(np.int64), weight)
    candidates = np.argsort(-class_weights, kind="stable")[:MAX_CANDIDATE_CLASS_COUNT]
    return max(candidates.tolist(), key=compute_signed_score)
