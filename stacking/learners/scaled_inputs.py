"""Inputs of comparable scale, for learners that compute distances or follow gradients."""

from dataclasses import dataclass

import numpy as np
import scipy

from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

MAX_ONE_HOT_LEVEL_COUNT = 40
_MAX_KNOT_COUNT = 128
# Knots are estimated from an evenly spaced sample of about this size.
_SAMPLE_ROW_COUNT = 20_000
# The interquartile range of a standard normal distribution.
_NORMAL_INTERQUARTILE_RANGE = 1.349
_CLIP_BOUND = 3.0


@storable
@dataclass(frozen=True, kw_only=True)
class ScaledInputEncoder:
    """An encoder of scaled numeric columns, missing indicators and one-hot columns.

    Each numeric column is mapped to about −3 to 3 by an increasing, piecewise linear function. A
    missing value becomes 0, and a value outside the training range is clipped to it.
    """

    numeric_indices: tuple[int, ...]
    # The knots of all numeric columns in sequence: the inputs in row 0, and the outputs in row 1.
    knots: np.ndarray
    knot_offsets: np.ndarray
    # For each indicator column, its input column and the category code that sets it, or NaN for a
    # missing value.
    indicator_indices: np.ndarray
    indicator_codes: np.ndarray

    @classmethod
    def fit(cls, x: FeatureMatrix, rank_fraction: float) -> ScaledInputEncoder:
        """Fit a mixture of each number's normal score and of its robustly standardised value.

        The normal score has the weight `rank_fraction`. It spreads out skewed columns, whereas
        the standardised value keeps linear effects linear.
        """
        sample = x.values[:: max(1, len(x) // _SAMPLE_ROW_COUNT)]
        knots = [_fit_knots(sample[:, index], rank_fraction) for index in x.numeric_indices]
        incomplete_indices = np.flatnonzero(np.isnan(sample).any(axis=0)).tolist()
        indicators = [(index, np.nan) for index in incomplete_indices]
        for index in x.categorical_indices:
            indicators += [(index, code) for code in _find_frequent_codes(sample[:, index])]
        indicator_indices, indicator_codes = np.array(indicators).reshape(-1, 2).T
        return cls(
            numeric_indices=tuple(x.numeric_indices),
            knots=np.hstack([np.zeros((2, 0)), *knots]),
            knot_offsets=np.cumsum([0, *(values.shape[1] for values in knots)]),
            indicator_indices=indicator_indices.astype(np.int64),
            indicator_codes=indicator_codes.astype(np.float32),
        )

    @property
    def distinct_value_counts(self) -> np.ndarray:
        """The number of knots of each numeric column, which is that of its values if it has few."""
        return np.diff(self.knot_offsets)

    def transform(self, x: FeatureMatrix) -> np.ndarray:
        """Return the numeric columns and then the indicator columns, in single precision."""
        scaled = np.empty((len(x), len(self.numeric_indices)), np.float32)
        for output_index, index in enumerate(self.numeric_indices):
            start, end = self.knot_offsets[output_index : output_index + 2]
            inputs, outputs = self.knots[:, start:end]
            scaled[:, output_index] = np.interp(x.values[:, index], inputs, outputs)
        values = x.values.take(self.indicator_indices, axis=1)
        is_missing = np.isnan(values) & np.isnan(self.indicator_codes)
        indicators = is_missing | (values == self.indicator_codes)
        return np.hstack([np.nan_to_num(scaled, copy=False), indicators], dtype=np.float32)

    def get_column_groups(self) -> np.ndarray:
        """Number the outputs of `transform`, with one number for all indicators of a column."""
        numeric_count = len(self.numeric_indices)
        indicator_groups = np.unique(self.indicator_indices, return_inverse=True)[1]
        return np.r_[np.arange(numeric_count), numeric_count + indicator_groups]


def _find_frequent_codes(column: np.ndarray) -> np.ndarray:
    codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return codes[np.argsort(-counts, kind="stable")[:MAX_ONE_HOT_LEVEL_COUNT]]


def _fit_knots(column: np.ndarray, rank_fraction: float) -> np.ndarray:
    values = column[~np.isnan(column)].astype(np.float64)
    inputs, counts = np.unique(values, return_counts=True)
    if len(inputs) < 2:
        return np.zeros((2, 1))
    ranks = (counts.cumsum() - counts / 2) / len(values)
    lower_quartile, median, upper_quartile = np.quantile(values, [0.25, 0.5, 0.75])
    scale = upper_quartile - lower_quartile or np.ptp(inputs) / 2
    standardised = (inputs - median) / scale
    standardised /= np.sqrt(1 + (standardised / _CLIP_BOUND) ** 2)
    normal_scores = scipy.special.ndtri(ranks) / _NORMAL_INTERQUARTILE_RANGE
    outputs = rank_fraction * normal_scores + (1 - rank_fraction) * standardised
    knots = np.stack([inputs, outputs])
    if len(inputs) <= _MAX_KNOT_COUNT:
        return knots
    evenly_spaced_outputs = np.linspace(outputs[0], outputs[-1], _MAX_KNOT_COUNT)
    return knots[:, np.unique(np.searchsorted(outputs, evenly_spaced_outputs))]
