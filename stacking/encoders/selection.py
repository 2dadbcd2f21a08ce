"""Encoders that select columns."""

from dataclasses import dataclass

import numpy as np

from stacking.encoders.stepwise import StepwiseSearch
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True)
class ColumnSelection:
    """A fitted encoder that keeps the columns at `column_indices`."""

    column_indices: tuple[int, ...]

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        return x.take_columns(self.column_indices)


@storable
@dataclass(frozen=True)
class NearZeroVariance:
    """An encoder that drops constant columns, and those that meet both conditions below.

    Parameters
    ----------
    ratio
        The most frequent value is more than `ratio` times as frequent as the second.
    distinct
        The number of distinct values is less than this fraction of the row count.
    """

    ratio: float = 99.0
    distinct: float = 0.01

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[ColumnSelection, FeatureMatrix]:
        column_indices = tuple(
            index
            for index, values in enumerate(data.x.values.T)
            if not self._has_near_zero_variance(values)
        )
        selection = ColumnSelection(column_indices)
        return selection, selection.transform(data.x)

    def _has_near_zero_variance(self, values: np.ndarray) -> bool:
        value_counts = np.sort(np.unique(values, return_counts=True)[1])
        if len(value_counts) < 2:
            return True
        has_dominant_value = bool(value_counts[-1] > self.ratio * value_counts[-2])
        has_few_values = len(value_counts) < self.distinct * len(values)
        return has_dominant_value and has_few_values


@storable
@dataclass(frozen=True)
class Stepwise:
    """An encoder that keeps the columns chosen by forward and backward stepwise selection.

    It supports the binary and regression objectives.

    Parameters
    ----------
    penalty
        The cost of each column, which is added to the negative log-likelihood. With 1, the
        criterion is the AIC, counting a categorical column as one parameter.
    """

    penalty: float = 1.0

    def encode(
        self, data: LabelledData, objective: Objective, seed: int
    ) -> tuple[ColumnSelection, FeatureMatrix]:
        terms = StepwiseSearch.from_data(data, objective).select_terms(self.penalty)
        column_indices = tuple(index for index, name in enumerate(data.x.names) if (name,) in terms)
        selection = ColumnSelection(column_indices)
        return selection, selection.transform(data.x)
