"""Detection of columns whose distribution differs between the training and test tables."""

import numpy as np
import polars as pl

from stacking.core.errors import format_values
from stacking.tables.categories import encode_categories
from stacking.tables.conversion import sample_row_indices
from stacking.tables.matrix import describe_columns, to_matrix

_MIN_TEST_VALUE_COUNT = 30
_MIN_DISTANCE = 0.3
_EVALUATION_STRIDE = 20


def detect_drift(features: pl.DataFrame, test: pl.DataFrame) -> list[str]:
    """Return a note that names the `features` whose distribution differs in `test`, if any."""
    drifting_columns = [
        column.name
        for column in features[sample_row_indices(len(features))]
        if column.name in test.columns and _has_drift(column, test[column.name].drop_nulls())
    ]
    if not drifting_columns:
        return []
    return [
        f"The test file differs clearly from training in {format_values(drifting_columns, 8)}, so "
        "the score may not apply to it. If it comes later in time, pass --time."
    ]


def _has_drift(training_column: pl.Series, test_column: pl.Series) -> bool:
    """Return whether two comparable columns have a large Kolmogorov-Smirnov distance."""
    if len(test_column) < _MIN_TEST_VALUE_COUNT:
        return False
    is_text = training_column.dtype == pl.String
    if is_text and training_column.n_unique() > len(training_column) / 10:
        return False
    if test_column.dtype.is_numeric() != training_column.dtype.is_numeric():
        return False

    test_sample = test_column[sample_row_indices(len(test_column))]
    training_values, test_values = _encode_together(training_column, test_sample)
    training_values = training_values[~np.isnan(training_values)]
    sampling_margin = 1.5 / min(len(training_values) + 1, len(test_values)) ** 0.5
    distance = _compute_cdf_distance(np.sort(training_values), np.sort(test_values))
    return distance > _MIN_DISTANCE + sampling_margin


def _encode_together(training_column: pl.Series, test_column: pl.Series) -> list[np.ndarray]:
    """Encode both columns, with categories matched as a model matches them and -1 for new ones."""
    levels = describe_columns(training_column.to_frame())[0].levels
    if levels is not None:
        return [encode_categories(column, levels) for column in (training_column, test_column)]
    combined = pl.concat(
        [training_column.to_frame(), test_column.to_frame()], how="vertical_relaxed"
    )
    encoded_values = to_matrix(combined, describe_columns(combined)).values[:, 0]
    return np.split(encoded_values, [len(training_column)])


def _compute_cdf_distance(sorted_left: np.ndarray, sorted_right: np.ndarray) -> float:
    """Return the largest difference between two empirical distribution functions, on a grid."""
    grid = np.concatenate([sorted_left[::_EVALUATION_STRIDE], sorted_right[::_EVALUATION_STRIDE]])
    left_cdf = np.searchsorted(sorted_left, grid, "right") / max(len(sorted_left), 1)
    right_cdf = np.searchsorted(sorted_right, grid, "right") / max(len(sorted_right), 1)
    return float(np.abs(left_cdf - right_cdf).max())
