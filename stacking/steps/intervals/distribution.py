"""The distribution of a label around its prediction, and the interval that it implies.

A label is 0 with probability 1 − `nonzero_probability`. Otherwise it is `location` + `scale` × a
standardised residual, which has the same distribution in all rows.
"""

from dataclasses import dataclass

import numpy as np

from stacking.serialization.registry import storable


@dataclass(frozen=True, kw_only=True)
class RowDistributions:
    """The point prediction and the distribution parameters of each row."""

    prediction: np.ndarray
    nonzero_probability: np.ndarray
    location: np.ndarray
    scale: np.ndarray


@storable
@dataclass(frozen=True, kw_only=True)
class ResidualDistribution:
    """The `quantiles` of the standardised residuals at `probabilities`, and the labels' support.

    With an `integer_tolerance`, the bounds are the outermost integers within it of the interval.
    """

    probabilities: np.ndarray
    quantiles: np.ndarray
    is_non_negative: bool
    integer_tolerance: float | None

    def compute_bounds(
        self, rows: RowDistributions, miscoverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds outside of which each label lies with probability `miscoverage`.

        They are extended to contain the point prediction.
        """
        tail_probability = miscoverage / 2
        # No label is below a lower bound of 0, which leaves all the miscoverage to the upper tail.
        starts_at_zero = self.is_non_negative & (1 - rows.nonzero_probability > tail_probability)
        upper_tail_probability = np.where(starts_at_zero, miscoverage, tail_probability)
        lower = self._compute_label_quantile(rows, tail_probability)
        upper = self._compute_label_quantile(rows, 1 - upper_tail_probability)
        if self.integer_tolerance is not None:
            lower = np.ceil(lower - self.integer_tolerance)
            upper = np.floor(upper + self.integer_tolerance)
        lower = np.minimum(lower, rows.prediction)
        upper = np.maximum(upper, rows.prediction)
        if self.is_non_negative:
            return np.where(starts_at_zero | (lower <= 0), 0, lower), np.where(upper <= 0, 0, upper)
        return lower, upper

    def _compute_label_quantile(
        self, rows: RowDistributions, probability: np.ndarray | float
    ) -> np.ndarray:
        """Return the quantile of the mixture: one of its negative labels, 0, or a positive one."""
        lower_probability = probability / rows.nonzero_probability
        upper_probability = 1 - (1 - probability) / rows.nonzero_probability
        negative_part = np.minimum(self._compute_nonzero_quantile(rows, lower_probability), 0)
        positive_part = np.maximum(self._compute_nonzero_quantile(rows, upper_probability), 0)
        negative_part = np.where(lower_probability > 1, 0, negative_part)
        positive_part = np.where(upper_probability < 0, 0, positive_part)
        return negative_part + positive_part

    def _compute_nonzero_quantile(
        self, rows: RowDistributions, probability: np.ndarray
    ) -> np.ndarray:
        residual = np.interp(probability, self.probabilities, self.quantiles)
        return rows.location + rows.scale * residual
