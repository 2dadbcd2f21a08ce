"""The rows of a table of relativities: the levels or intervals of one column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.learners.design_matrix import MISSING_LEVEL
from stacking.learners.glm.banding import format_intervals
from stacking.learners.glm.terms import FactorEncoding
from stacking.tables.matrix import ColumnSpec


@dataclass(frozen=True)
class Segments:
    """The levels of `column`, or its intervals between `edges`, and then its missing values."""

    column: ColumnSpec
    edges: np.ndarray | None

    @classmethod
    def from_factors(cls, column: ColumnSpec, factors: Sequence[FactorEncoding]) -> Segments:
        """Return the coarsest segments within which none of `factors` has an edge."""
        edges = [factor.edges for factor in factors if factor.edges is not None]
        return cls(column, np.unique(np.concatenate(edges)) if edges else None)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labels(self) -> list[str]:
        if self.edges is None:
            return [*(self.column.levels or ()), MISSING_LEVEL]
        return [*format_intervals(self.edges), MISSING_LEVEL]

    def find_nearest_values(self, value: float) -> np.ndarray:
        """Return the value of each segment that is nearest to `value`, or each level's code."""
        if self.edges is None:
            return np.r_[np.arange(len(self) - 1), np.nan]
        lower_bounds = np.r_[-np.inf, self.edges]
        upper_bounds = np.r_[np.nextafter(self.edges, -np.inf), np.inf]
        return np.r_[np.clip(value, lower_bounds, upper_bounds), np.nan]

    def to_table(self) -> pl.DataFrame:
        """Return the columns `factor`, `level`, `lower` and `upper`."""
        levels: list[str | None] = list(self.labels)
        lower = upper = np.full(len(levels), np.nan)
        if self.edges is not None:
            levels[:-1] = [None] * (len(levels) - 1)
            lower = np.r_[np.nan, self.edges, np.nan]
            upper = np.r_[self.edges, np.nan, np.nan]
        columns = {"factor": self.column.name, "level": levels, "lower": lower, "upper": upper}
        return pl.DataFrame(columns).fill_nan(None)
