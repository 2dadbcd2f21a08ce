"""Summarising each sparse column by the out-of-fold predictions of a ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from stacking.encoders.cross_fitting import assign_group_folds
from stacking.encoders.target_encoding import select_encoded_outputs
from stacking.learners.base import LabelledData
from stacking.learners.sparse_design import compute_sparse_scales, scale_columns
from stacking.learners.validation import check_positive_number
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

_FOLD_COUNT = 5
_TOLERANCE = 1e-3
# Convergence takes more iterations on more rows, and gains little. The limit keeps time linear.
_MAX_ITERATIONS = 15
_LABEL_QUANTILES = (0.001, 0.999)
# A term's mean label is shrunk as if it also occurred in this many rows of average label.
_PRIOR_ENTRY_COUNT = 3


@storable
@dataclass(frozen=True, eq=False)
class FittedSparseEncoder:
    """The coefficients of each sparse column by name, with one matrix column per output."""

    coefficients: dict[str, np.ndarray]

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        scores = [
            x.sparse_blocks[name].to_csr() @ coefficients
            for name, coefficients in self.coefficients.items()
        ]
        return self.append_scores(x, scores)

    def append_scores(self, x: FeatureMatrix, scores: Sequence[np.ndarray]) -> FeatureMatrix:
        """Return `x` with each sparse column's `scores` as further columns."""
        for name, values in zip(self.coefficients, scores, strict=True):
            columns = [
                ColumnSpec(f"{name} score {index + 1}", sources=(name,))
                for index in range(values.shape[1])
            ]
            x = x.append_columns(values, columns)
        return x


@storable
@dataclass(frozen=True)
class SparseEncode:
    """An encoder that adds a ridge regression's prediction from each sparse column.

    It gives trees and other learners what a linear model finds in the terms of a `Text` feature.
    Training rows get out-of-fold predictions. A multiclass stage gets one for each of its six most
    frequent classes. Terms that predict the label on their own are penalised less.

    Parameters
    ----------
    penalty
        The ridge penalty, relative to the sum of squared errors, on rows of unit mean squared norm.
    """

    penalty: float = 3.0

    def __post_init__(self) -> None:
        check_positive_number(self, "penalty", self.penalty)

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[FittedSparseEncoder, FeatureMatrix]:
        folds = assign_group_folds(data.group, _FOLD_COUNT, seed)
        labels = _standardise_labels(data, objective)
        coefficients = {}
        scores = []
        for name, block in data.x.sparse_blocks.items():
            coefficients[name], block_scores = self._cross_fit(
                block.to_csr(), labels, data.weight, folds
            )
            scores.append(block_scores)
        encoder = FittedSparseEncoder(coefficients)
        return encoder, encoder.append_scores(data.x, scores)

    def _cross_fit(
        self,
        rows: scipy.sparse.csr_array,
        labels: np.ndarray,
        weight: np.ndarray,
        folds: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of the folds' coefficients, and the out-of-fold predictions."""
        scales = compute_sparse_scales(rows)
        rows = scale_columns(rows, scales)
        root_weight = np.sqrt(weight).astype(np.float32)
        coefficient_sums = np.zeros((rows.shape[1], labels.shape[1]), np.float32)
        scores = np.zeros_like(labels)
        distinct_folds = np.unique(folds)
        for fold in distinct_folds:
            is_training = folds != fold
            training_rows = rows[is_training]
            training_rows.data *= np.repeat(root_weight[is_training], np.diff(training_rows.indptr))
            training_labels = (labels * root_weight[:, None])[is_training]
            coefficients = np.column_stack(
                [self._solve_ridge(training_rows, output) for output in training_labels.T]
            )
            scores[~is_training] = rows[~is_training] @ coefficients
            coefficient_sums += coefficients
        return coefficient_sums * scales[:, None] / len(distinct_folds), scores

    def _solve_ridge(self, rows: scipy.sparse.csr_array, labels: np.ndarray) -> np.ndarray:
        scales = _compute_relevance_scales(rows, labels)
        solution = scipy.sparse.linalg.lsqr(
            scale_columns(rows, scales),
            labels,
            damp=self.penalty**0.5,
            atol=_TOLERANCE / max(len(labels), 1) ** 0.5,
            btol=_TOLERANCE,
            iter_lim=_MAX_ITERATIONS,
        )
        return solution[0].astype(np.float32) * scales


def _compute_relevance_scales(rows: scipy.sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Return column factors that lower the penalty of terms which predict `labels` on their own.

    This is the idea of NBSVM (Wang and Manning, 2012), for any label and any sign of the values.
    """
    if not rows.nnz:
        return np.zeros(rows.shape[1], np.float32)
    magnitudes = np.abs(rows.data)
    totals = np.bincount(rows.indices, magnitudes, rows.shape[1])
    prior_total = _PRIOR_ENTRY_COUNT * magnitudes.mean() or 1.0
    scales = np.sqrt(np.abs(rows.T @ labels) / (totals + prior_total))
    norm = np.sqrt(np.square(rows.data * scales[rows.indices]).sum() / rows.shape[0])
    return (scales / (norm or 1.0)).astype(np.float32)


def _standardise_labels(data: LabelledData, objective: Objective) -> np.ndarray:
    """Return centred labels. A fold's own intercept would reveal the mean label of the others."""
    labels = select_encoded_outputs(objective.encode_labels(data.y), data.y)
    if not objective.is_classification:
        lower_bound, upper_bound = np.quantile(labels, _LABEL_QUANTILES)
        labels = labels.clip(lower_bound, upper_bound)
    labels = labels - np.average(labels, axis=0, weights=data.weight)
    return (labels / (labels.std() or 1.0)).astype(np.float32)
