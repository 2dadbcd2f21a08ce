"""The columns and states of the steps that have been fitted so far."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from stacking.splitting.folds import FoldSet
from stacking.training.fold_plan import PredictionKey


@dataclass
class StepOutputs:
    """Prediction columns by visible folds and name, and fitted states by key and step name.

    A column has a value for every row of the dataset: an inner prediction in the visible folds, an
    outer prediction in the fold that they are to score, and a missing value elsewhere.
    """

    features: pl.DataFrame
    columns: dict[FoldSet, dict[str, pl.Series]] = field(default_factory=lambda: defaultdict(dict))
    states: dict[PredictionKey, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))

    def build_table(self, visible_folds: FoldSet) -> pl.DataFrame:
        """Return the features, with the steps' predictions from `visible_folds`."""
        return self.features.with_columns(self.columns[visible_folds].values())

    def add_column(
        self, visible_folds: FoldSet, name: str, rows: np.ndarray, values: pl.Series
    ) -> None:
        """Store `values` as the predictions of the step `name` for `rows`."""
        self.columns[visible_folds][name] = scatter_rows(
            values.alias(name), rows, len(self.features)
        )


def scatter_rows(values: pl.Series, rows: np.ndarray, row_count: int) -> pl.Series:
    """Return a column of `row_count` rows that has `values` at `rows`, and null elsewhere."""
    source_indices = np.full(row_count, np.nan)
    source_indices[rows] = np.arange(len(rows))
    return values.gather(pl.Series(source_indices, nan_to_null=True).cast(pl.UInt32))
