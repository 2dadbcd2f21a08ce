"""Summaries of the training inputs, and the columns of new rows that deviate from them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy

from stacking.core.errors import format_values
from stacking.serialization.registry import storable
from stacking.tables.batches import Batches
from stacking.tables.conversion import sample_row_indices
from stacking.tables.matrix import ColumnSpec, to_matrix

QUANTILE_COUNT = 32
# An unusable column has at most this fraction of the usable values that training leads to expect.
_MAX_USABLE_RATIO = 0.05
_MAX_P_VALUE = 0.001
# Above this fraction of values that occur once, a column is free text, and unseen values are usual.
_MAX_SINGLETON_FRACTION = 0.5


@dataclass(frozen=True, kw_only=True)
class ColumnDeviation:
    """A column's deviation from training. If `is_unusable`, it carries almost no information."""

    name: str
    description: str
    is_unusable: bool = False


class _ValueCounts:
    """Running counts over new rows. Each array has one entry per column."""

    def __init__(self, column_count: int) -> None:
        self.row_count = 0
        self.usable = np.zeros(column_count, np.int64)
        self.outliers = np.zeros(column_count, np.int64)
        self.unseen = np.zeros(column_count, np.int64)
        # The distinct unseen categories of each column, in order of appearance.
        self.unseen_values: dict[str, dict[Any, None]] = defaultdict(dict)


@storable
@dataclass(frozen=True, kw_only=True, eq=False)
class InputProfile:
    """The marginal distributions of the input columns. Each array has one entry per column.

    `quantiles` has each column sorted separately, so it holds no training row.
    `singleton_fractions` are the fractions of rows whose category occurs once, which estimate the
    rate of unseen categories. `prediction_variance` is that of the out-of-fold predictions.
    """

    quantiles: pl.DataFrame
    row_count: int
    missing_fractions: np.ndarray
    singleton_fractions: np.ndarray
    minimums: np.ndarray
    maximums: np.ndarray
    prediction_variance: float

    @classmethod
    def from_inputs(
        cls,
        inputs: pl.DataFrame,
        features: pl.DataFrame,
        model_columns: Sequence[ColumnSpec],
        prediction_variance: float,
    ) -> InputProfile:
        """Summarise `inputs`, except text columns whose categories the model does not store.

        `model_columns` describe `features`, in which a computed column may replace an input.
        """
        categorical_names = {column.name for column in model_columns if column.levels is not None}
        columns = []
        for column in inputs:
            if column.name in categorical_names:
                if column.equals(features[column.name]):
                    columns.append(column)
            elif _is_numeric_input(column):
                columns.append(column)
        inputs = pl.DataFrame(columns)
        statistics = np.zeros((4, inputs.width))
        for index, spec in enumerate(_get_specs(inputs.columns, model_columns)):
            statistics[:, index] = _summarise_column(inputs[spec.name], spec)
        missing_fractions, singleton_fractions, minimums, maximums = statistics
        sample = inputs[sample_row_indices(len(inputs))]
        ranks = (np.arange(QUANTILE_COUNT) + 0.5) * len(sample) // QUANTILE_COUNT
        return cls(
            quantiles=sample.select(pl.all().sort().gather(ranks.astype(np.int64))),
            row_count=len(inputs),
            missing_fractions=missing_fractions,
            singleton_fractions=singleton_fractions,
            minimums=minimums,
            maximums=maximums,
            prediction_variance=prediction_variance,
        )

    def select_columns(self, names: Collection[str]) -> InputProfile:
        """Return the profile of the columns that are among `names`."""
        indices = [index for index, name in enumerate(self.quantiles.columns) if name in names]
        return replace(
            self,
            quantiles=self.quantiles[:, indices],
            missing_fractions=self.missing_fractions[indices],
            singleton_fractions=self.singleton_fractions[indices],
            minimums=self.minimums[indices],
            maximums=self.maximums[indices],
        )

    def find_deviations(
        self, rows: pl.DataFrame, model_columns: Sequence[ColumnSpec]
    ) -> list[ColumnDeviation]:
        """Return the columns of `rows` that are empty, have unseen categories, or have outliers."""
        return self.find_batch_deviations([rows], model_columns)

    def find_batch_deviations(
        self, batches: Batches, model_columns: Sequence[ColumnSpec]
    ) -> list[ColumnDeviation]:
        """Return the result of `find_deviations` for the rows of all `batches`."""
        specs = _get_specs(self.quantiles.columns, model_columns)
        counts = _ValueCounts(len(specs))
        for rows in batches:
            self._count_values(rows, specs, counts)
        row_count = counts.row_count
        is_unusable = self._find_unusable_columns(counts.usable, row_count)

        deviations = []
        for index in np.flatnonzero((counts.usable < row_count) | (counts.outliers > 0)):
            spec = specs[index]
            if counts.unseen[index]:
                description = (
                    f"has the unseen value(s) {format_values(counts.unseen_values[spec.name])} in "
                    f"{counts.unseen[index]:,} of {row_count:,} rows, where training has "
                    f"{format_values(spec.levels or ())}"
                )
            elif is_unusable[index]:
                missing_count = row_count - counts.usable[index]
                description = f"is empty in {missing_count:,} of {row_count:,} rows"
            elif counts.outliers[index]:
                description = (
                    f"is far outside its training range, {self.minimums[index]:.6g} to "
                    f"{self.maximums[index]:.6g}, in {counts.outliers[index]:,} of "
                    f"{row_count:,} rows"
                )
            else:
                continue
            deviations.append(
                ColumnDeviation(
                    name=spec.name,
                    description=f"Column {spec.name!r} {description}.",
                    is_unusable=bool(is_unusable[index]),
                )
            )
        return deviations

    def _count_values(
        self, rows: pl.DataFrame, specs: Sequence[ColumnSpec], counts: _ValueCounts
    ) -> None:
        """Add the values of `rows` to `counts`."""
        counts.row_count += len(rows)
        if len(rows) == 1 and self._is_typical_row(rows.row(0, named=True), specs):
            counts.usable += 1
            return
        values = to_matrix(rows, specs).values
        is_missing = np.isnan(values)
        counts.usable += len(rows) - is_missing.sum(axis=0)
        margins = self.maximums - self.minimums
        is_outlier = (values < self.minimums - margins) | (values > self.maximums + margins)
        counts.outliers += is_outlier.sum(axis=0)
        for index in np.flatnonzero(is_missing.any(axis=0)).tolist():
            spec = specs[index]
            if spec.levels is not None and self._has_recurring_categories(index):
                unseen_values = rows[spec.name].filter(is_missing[:, index]).drop_nulls()
                counts.unseen[index] += len(unseen_values)
                distinct_values = unseen_values.unique(maintain_order=True)
                counts.unseen_values[spec.name] |= dict.fromkeys(distinct_values)

    def _is_typical_row(self, row: Mapping[str, Any], specs: Sequence[ColumnSpec]) -> bool:
        """Check one row without encoding it, which would add a fifth to its prediction time."""
        for spec, minimum, maximum in zip(specs, self.minimums, self.maximums, strict=True):
            value = row[spec.name]
            if spec.levels is not None:
                if value not in spec.levels:
                    return False
            elif value is None or (np.isfinite(minimum) and not minimum <= float(value) <= maximum):
                return False
        return True

    def _has_recurring_categories(self, column_index: int) -> bool:
        return bool(self.singleton_fractions[column_index] <= _MAX_SINGLETON_FRACTION)

    def _find_unusable_columns(self, usable_counts: np.ndarray, row_count: int) -> np.ndarray:
        """Mask the columns with almost no usable values, unless chance could explain that."""
        training_fractions = 1 - self.missing_fractions - self.singleton_fractions
        # The factor allows for a rare kind of value that the training rows happen to lack.
        expected_fractions = training_fractions.clip(0) * self.row_count / (self.row_count + 1)
        is_scarce = usable_counts <= _MAX_USABLE_RATIO * expected_fractions * row_count
        if not is_scarce.any():  # which saves importing scipy.special
            return is_scarce
        is_significant = (
            scipy.special.bdtr(usable_counts, row_count, expected_fractions) < _MAX_P_VALUE
        )
        return is_scarce & is_significant & (self.singleton_fractions <= _MAX_SINGLETON_FRACTION)


def describe_deviations(
    deviations: Sequence[ColumnDeviation], model_columns: Sequence[ColumnSpec]
) -> list[str]:
    """Return the descriptions of `deviations`, with one for all aggregates of a related column."""
    source_names = {column.name: column.sources[0] for column in model_columns if column.sources}
    descriptions: dict[str, str] = {}
    for deviation in deviations:
        source_name = source_names.get(deviation.name, deviation.name)
        descriptions.setdefault(source_name, deviation.description)
    return list(descriptions.values())


def _is_numeric_input(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean


def _get_specs(names: Sequence[str], model_columns: Sequence[ColumnSpec]) -> list[ColumnSpec]:
    specs_by_name = {column.name: column for column in model_columns}
    return [specs_by_name.get(name) or ColumnSpec(name) for name in names]


def _summarise_column(column: pl.Series, spec: ColumnSpec) -> tuple[float, float, float, float]:
    """Return the missing fraction, the singleton fraction, and the range or else NaN."""
    values = to_matrix(column.to_frame(), [spec]).values[:, 0]
    present_values = values[~np.isnan(values)]
    missing_fraction = 1 - len(present_values) / len(values)
    if spec.levels is not None:
        singleton_count = np.count_nonzero(np.bincount(present_values.astype(np.int64)) == 1)
        return missing_fraction, float(singleton_count / len(values)), np.nan, np.nan
    # New rows are usually later than the training rows, so dates have no range.
    if column.dtype.is_temporal() or not len(present_values):
        return missing_fraction, 0, np.nan, np.nan
    return missing_fraction, 0, present_values.min(), present_values.max()
