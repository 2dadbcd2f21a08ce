"""Imputation, linear splines and one-hot encoding, for learners that need a numeric matrix."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy

from stacking.learners.base import LabelledData
from stacking.serialization.registry import storable
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

MISSING_LEVEL = "(missing)"
# Medians, knots and scales are estimated from an evenly spaced sample of about this size.
_SAMPLE_ROW_COUNT = 20_000
_FIRST_KNOT_QUANTILE = 0.002
_LAST_KNOT_QUANTILE = 0.998


@storable
@dataclass(frozen=True, kw_only=True)
class DesignMatrixEncoder:
    """An encoder of imputed numeric columns, missing indicators, spline terms and one-hot columns.

    A spline term rises linearly from 0 to 1 between two adjacent knots. A weighted sum of them is
    a linear spline, which is monotone if the coefficients have the same sign.
    """

    numeric_indices: tuple[int, ...]
    fill_values: np.ndarray
    # Shape (2, numeric columns): the lower and upper bounds to which values are clipped.
    bounds: np.ndarray
    # The numeric columns that get a missing indicator, as indices into `numeric_indices`.
    indicator_indices: np.ndarray
    # One row per spline term: index into `numeric_indices`, lower knot, upper knot.
    spline_segments: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    categorical_indices: tuple[int, ...]
    # Per categorical column, the one-hot column of each level, or -1 if the level has none.
    one_hot_indices: tuple[np.ndarray, ...]

    @classmethod
    def fit(
        cls,
        data: LabelledData,
        *,
        segment_count: int = 0,
        standardise: bool = True,
        drop_reference_level: bool = False,
    ) -> DesignMatrixEncoder:
        """Fit an encoder with up to `segment_count` spline segments per numeric column.

        A positive `segment_count` also clips values to the outer knots, which limits the influence
        of outliers. The reference level of a categorical column is the one with the most weight.
        """
        x = data.x
        stride = max(1, len(x) // _SAMPLE_ROW_COUNT)
        numeric_sample = x.values[::stride].take(x.numeric_indices, axis=1)
        sorted_columns = [values[~np.isnan(values)] for values in np.sort(numeric_sample.T, axis=1)]
        bounds, spline_segments = _fit_splines(sorted_columns, segment_count)
        has_missing_values = np.isnan(x.values).any(axis=0)
        encoder = cls(
            numeric_indices=tuple(x.numeric_indices),
            fill_values=_compute_medians(sorted_columns),
            bounds=bounds,
            indicator_indices=np.flatnonzero(has_missing_values[x.numeric_indices]),
            spline_segments=spline_segments,
            mean=np.zeros(()),
            scale=np.ones(()),
            categorical_indices=tuple(x.categorical_indices),
            one_hot_indices=_assign_one_hot_indices(data, drop_reference_level),
        )
        if not standardise:
            return encoder
        unscaled = encoder.transform_numeric(x.take_rows(np.arange(0, len(x), stride)))
        scale = np.where(np.ptp(unscaled, axis=0) > 0, unscaled.std(axis=0), 1)
        # Indicators and spline terms range from 0 to 1, like the unscaled one-hot columns.
        scale[len(x.numeric_indices) :] = 1
        return replace(encoder, mean=unscaled.mean(axis=0), scale=scale)

    def transform_numeric(self, x: FeatureMatrix, dtype: type = np.float64) -> np.ndarray:
        """Return the dense block: numeric columns, then missing indicators, then spline terms."""
        values = x.values.take(np.array(self.numeric_indices, dtype=np.intp), axis=1)
        indicator_start = len(self.numeric_indices)
        spline_start = indicator_start + len(self.indicator_indices)
        column_count = spline_start + len(self.spline_segments)
        block: np.ndarray = np.empty((len(x), column_count), dtype, order="F")

        lower_bounds, upper_bounds = self.bounds
        imputed = np.where(np.isnan(values), self.fill_values, values)
        block[:, :indicator_start] = imputed.clip(lower_bounds, upper_bounds)
        block[:, indicator_start:spline_start] = np.isnan(values[:, self.indicator_indices])

        source_indices, lower_knots, upper_knots = self.spline_segments.T
        splines = block[:, spline_start:]
        np.subtract(block[:, source_indices.astype(np.int64)], lower_knots.astype(dtype), splines)
        splines /= (upper_knots - lower_knots).astype(dtype)
        splines.clip(0, 1, out=splines)

        block -= self.mean
        block /= self.scale
        return block

    def transform_categorical(self, x: FeatureMatrix) -> scipy.sparse.csc_matrix:
        """Return the sparse block of one-hot columns."""
        column_count = sum(int((indices >= 0).sum()) for indices in self.one_hot_indices)
        active_columns = np.zeros((len(x), len(self.categorical_indices)), dtype=np.int64)
        for index, input_index in enumerate(self.categorical_indices):
            codes = x.get_category_codes(input_index)
            active_columns[:, index] = self.one_hot_indices[index][codes]
        is_active = active_columns >= 0
        row_indices = np.nonzero(is_active)[0]
        coordinates = (row_indices, active_columns[is_active])
        return scipy.sparse.csc_matrix(
            (np.ones(len(row_indices)), coordinates), (len(x), column_count)
        )

    def transform(self, x: FeatureMatrix) -> np.ndarray:
        """Return both blocks as one dense array."""
        return np.hstack([self.transform_numeric(x), self.transform_categorical(x).toarray()])

    def multiply_coefficients(self, x: FeatureMatrix, coefficients: np.ndarray) -> np.ndarray:
        """Return `transform(x) @ coefficients`, without building the one-hot columns."""
        numeric = self.transform_numeric(x)
        numeric_count = numeric.shape[1]
        # A level without a column has the index -1, which selects the appended zero.
        zero = np.zeros((1, *coefficients.shape[1:]))
        level_coefficients = np.concatenate([coefficients[numeric_count:], zero])
        level_effects = sum(
            level_coefficients[outputs[x.get_category_codes(index)]]
            for index, outputs in zip(self.categorical_indices, self.one_hot_indices, strict=True)
        )
        return numeric @ coefficients[:numeric_count] + level_effects

    def get_monotone_constraints(self, columns: tuple[ColumnSpec, ...]) -> np.ndarray:
        """Return the required sign of the coefficient of each output of `transform`, or 0."""
        return np.array([column.monotone_constraint for column, _ in self.describe_terms(columns)])

    def describe_terms(
        self, columns: tuple[ColumnSpec, ...]
    ) -> list[tuple[ColumnSpec, str | None]]:
        """Return, for each output of `transform`, its input column and its level or range."""
        numeric_columns = [columns[index] for index in self.numeric_indices]
        terms: list[tuple[ColumnSpec, str | None]] = [(column, None) for column in numeric_columns]
        for index in self.indicator_indices:
            # An indicator does not inherit the monotone constraint of its column.
            terms.append((ColumnSpec(numeric_columns[index].name), MISSING_LEVEL))
        for index, lower_knot, upper_knot in self.spline_segments:
            terms.append((numeric_columns[int(index)], f"{lower_knot:g} to {upper_knot:g}"))
        for index, outputs in zip(self.categorical_indices, self.one_hot_indices, strict=True):
            levels = (*(columns[index].levels or ()), MISSING_LEVEL)
            terms += [(columns[index], levels[code]) for code in np.flatnonzero(outputs >= 0)]
        return terms


def _compute_medians(sorted_columns: list[np.ndarray]) -> np.ndarray:
    """Return the upper median of each column, or 0 for an empty one."""
    medians = [values[len(values) // 2] if len(values) else 0 for values in sorted_columns]
    return np.array(medians, dtype=np.float64)


def _fit_splines(
    sorted_columns: list[np.ndarray], segment_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `bounds` and `spline_segments` of an encoder, with knots at quantiles."""
    bounds = np.tile([[-np.inf], [np.inf]], len(sorted_columns))
    quantiles = np.linspace(_FIRST_KNOT_QUANTILE, _LAST_KNOT_QUANTILE, segment_count + 1)
    segments = []
    for index, values in enumerate(sorted_columns):
        if segment_count == 0 or len(values) == 0:
            continue
        ranks = (quantiles * (len(values) - 1)).round().astype(int)
        knots = np.unique(values[ranks])
        bounds[:, index] = knots[[0, -1]] if len(knots) > 1 else values[[0, -1]]
        if len(knots) > 2:  # a single segment would duplicate the column
            segments += [(index, lower, upper) for lower, upper in pairwise(knots)]
    return bounds, np.reshape(segments, (-1, 3))


def _assign_one_hot_indices(
    data: LabelledData, drop_reference_level: bool
) -> tuple[np.ndarray, ...]:
    """Assign consecutive output columns to the levels that have weight in `data`."""
    one_hot_indices = []
    column_count = 0
    for index in data.x.categorical_indices:
        level_count = len(data.x.columns[index].levels or ()) + 1  # the last is for missing values
        level_weights = np.bincount(data.x.get_category_codes(index), data.weight, level_count)
        has_column = level_weights > 0
        has_column[level_weights.argmax()] = not drop_reference_level
        one_hot_indices.append(np.where(has_column, column_count + np.cumsum(has_column) - 1, -1))
        column_count += int(has_column.sum())
    return tuple(one_hot_indices)
