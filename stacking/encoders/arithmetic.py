"""Products, ratios and differences of two numeric columns, and their selection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stacking.encoders.cross_fitting import assign_group_folds
from stacking.encoders.screening import ScreeningModel, subsample_rows
from stacking.learners.base import LabelledData
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

_OPERATIONS = {"×": np.multiply, "/": np.divide, "−": np.subtract}
_MAX_FEATURE_COUNT = 16
_MAX_ROW_COUNT = 20_000
_TREE_COUNT = 20
_MIN_Z_SCORE = 2.0


@storable
@dataclass(frozen=True)
class ArithmeticFeature:
    """A binary operation on the columns at two indices."""

    left_index: int
    operator: str
    right_index: int

    def compute_values(self, x: FeatureMatrix) -> np.ndarray:
        """Return the result for each row, with NaN in place of infinity."""
        operation = _OPERATIONS[self.operator]
        with np.errstate(all="ignore"):
            values = operation(x.values[:, self.left_index], x.values[:, self.right_index])
        return np.where(np.isinf(values), np.nan, values)

    def describe_column(self, x: FeatureMatrix) -> ColumnSpec:
        """Return the specification of the result."""
        sources = (x.columns[self.left_index].name, x.columns[self.right_index].name)
        return ColumnSpec(f" {self.operator} ".join(sources), sources=sources)


def select_arithmetic_features(
    data: LabelledData, column_indices: Sequence[int], screening_model: ScreeningModel
) -> list[ArithmeticFeature]:
    """Return the operations on pairs of `column_indices` that have the highest split gain.

    The result is empty unless the candidates together significantly reduce the loss in two-fold
    cross-validation, since otherwise they would only add noise.
    """
    candidates = [
        ArithmeticFeature(left_index, operator, right_index)
        for left_index, right_index in combinations(column_indices, 2)
        for operator in _OPERATIONS
    ]
    if not candidates:
        return []
    data = subsample_rows(data, _MAX_ROW_COUNT)
    folds = assign_group_folds(data.group, 2, screening_model.seed)
    if any(len(np.unique(data.y[folds == fold])) < 2 for fold in (0, 1)):
        return []

    base_x = data.x.take_columns(column_indices)
    extended_x = base_x.append_columns(
        np.column_stack([candidate.compute_values(data.x) for candidate in candidates]),
        [candidate.describe_column(data.x) for candidate in candidates],
    )
    base_losses, _ = _cross_validate_features(replace(data, x=base_x), folds, screening_model)
    losses, gains = _cross_validate_features(replace(data, x=extended_x), folds, screening_model)

    group_improvements = np.bincount(data.group, (base_losses - losses) * data.weight)
    if group_improvements.sum() <= _MIN_Z_SCORE * np.linalg.norm(group_improvements):
        return []
    candidate_gains = gains[len(column_indices) :]
    best_indices = np.argsort(-candidate_gains, kind="stable")[:_MAX_FEATURE_COUNT]
    return [candidates[index] for index in best_indices if candidate_gains[index] > 0]


def _cross_validate_features(
    data: LabelledData, folds: np.ndarray, screening_model: ScreeningModel
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's out-of-fold loss, and each column's total split gain, over two folds."""
    losses = np.zeros(len(data))
    total_gains = np.zeros(len(data.x.columns))
    for fold in (0, 1):
        is_validation = folds != fold
        predictions, gains = screening_model.fit_predict(
            data.take_rows(~is_validation), _TREE_COUNT, data.x.take_rows(is_validation)
        )
        y_true = data.y[is_validation]
        losses[is_validation] = screening_model.objective.compute_loss(y_true, predictions)
        total_gains += gains
    return losses, total_gains
