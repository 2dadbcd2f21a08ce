"""A target's contributions, their weighted sums, and the table that users get."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stacking.scoring.predictions import get_class_codes
from stacking.scoring.targets import Target
from stacking.tables.conversion import Table, to_input_frame_type
from stacking.tables.records import Records, is_records

BASE_VALUE_COLUMN = "base_value"
PREDICTION_COLUMN = "prediction"
OUTPUT_COLUMN = "output"


@dataclass(frozen=True, kw_only=True)
class Contributions:
    """The contributions of the input columns `names` to the outputs of one target.

    `values` has shape (rows, names, outputs), `predictions` (rows, outputs), and `base_values`
    (outputs,). Several outputs are class probabilities, of which `labels` selects one per row.
    """

    target: Target
    names: Sequence[str]
    base_values: np.ndarray
    values: np.ndarray
    predictions: np.ndarray
    labels: pl.Series

    @property
    def output_names(self) -> list[str]:
        if len(self.base_values) > 1:
            return self.target.class_columns
        return [f"{self.target.name} changes" if self.target.current else self.target.name]

    def distribute_residuals(self) -> Contributions:
        """Return contributions that add up to `predictions`, each adjusted by its magnitude."""
        residuals = self.predictions - self.base_values - self.values.sum(axis=1)
        magnitudes = np.abs(self.values)
        magnitudes = np.where(magnitudes.any(axis=1, keepdims=True), magnitudes, 1)
        fractions = magnitudes / magnitudes.sum(axis=1, keepdims=True)
        return replace(self, values=self.values + fractions * residuals[:, None])

    def select_outputs(self) -> RowContributions:
        """Return each row's only output, or the probability of its predicted class."""
        row_indices = np.arange(len(self.predictions))
        output_indices = np.zeros_like(row_indices)
        if len(self.base_values) > 1:
            output_indices = get_class_codes(self.labels, self.target).astype(np.int64)
        return RowContributions(
            names=self.names,
            output_names=pl.Series(self.output_names).gather(output_indices),
            base_values=self.base_values[output_indices],
            values=self.values[row_indices, :, output_indices],
            predictions=self.predictions[row_indices, output_indices],
        )


@dataclass(frozen=True, kw_only=True)
class RowContributions:
    """The contributions to one output per row. `values` has shape (rows, names)."""

    names: Sequence[str]
    output_names: pl.Series
    base_values: np.ndarray
    values: np.ndarray
    predictions: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TableExplanation:
    """A table's IDs, its contributions to each target, and the warnings on its values."""

    ids: pl.DataFrame
    contributions: Sequence[Contributions]
    warnings: Sequence[str]

    def build_table(self) -> pl.DataFrame:
        """Return a row for each input row, and if there are several targets, for each target."""
        has_several_outputs = sum(len(item.base_values) for item in self.contributions) > 1
        tables = [
            self._build_target_table(item.select_outputs(), has_several_outputs)
            for item in self.contributions
        ]
        row_order = np.arange(sum(map(len, tables))).reshape(len(tables), -1).T.ravel()
        return pl.concat(tables)[row_order]

    def build_result_like(self, input_table: Table | Records) -> Table | Records:
        """Return the table in the type of `input_table`, and for pandas with its index."""
        if is_records(input_table) and len(self.contributions) > 1:
            return self.build_table().to_dicts()
        row_indices = np.arange(len(input_table)).repeat(len(self.contributions))
        return to_input_frame_type(input_table, self.build_table(), row_indices)

    def _build_target_table(self, rows: RowContributions, has_output_column: bool) -> pl.DataFrame:
        fixed_names = {BASE_VALUE_COLUMN, PREDICTION_COLUMN}
        if has_output_column:
            fixed_names.add(OUTPUT_COLUMN)
        id_names = _make_names_unique(self.ids.columns, fixed_names, " (ID)")
        names = _make_names_unique(rows.names, {*fixed_names, *id_names}, " (contribution)")
        columns = dict(zip(id_names, self.ids, strict=True))
        if has_output_column:
            columns[OUTPUT_COLUMN] = rows.output_names
        columns[BASE_VALUE_COLUMN] = pl.Series(rows.base_values)
        columns.update(zip(names, map(pl.Series, rows.values.T), strict=True))
        columns[PREDICTION_COLUMN] = pl.Series(rows.predictions)
        return pl.DataFrame(columns)


def blend_contributions(
    members: Sequence[Contributions],
    weights: Sequence[float],
    predictions: np.ndarray,
    labels: pl.Series,
) -> Contributions:
    """Return the weighted sum of `members`, adjusted to add up to the blend's `predictions`."""
    names = list(dict.fromkeys(name for member in members for name in member.names))
    predictions = predictions.reshape(len(predictions), -1)
    row_count, output_count = predictions.shape
    base_values = np.zeros(output_count)
    values = np.zeros((row_count, len(names), output_count))
    for member, weight in zip(members, weights, strict=True):
        base_values += weight * member.base_values
        values[:, [names.index(name) for name in member.names]] += weight * member.values
    blended = Contributions(
        target=members[0].target,
        names=names,
        base_values=base_values,
        values=values,
        predictions=predictions,
        labels=labels,
    )
    # A blend of ranks is not a weighted sum of its members' predictions.
    return blended.distribute_residuals()


def _make_names_unique(names: Sequence[str], reserved_names: set[str], suffix: str) -> list[str]:
    """Return `names`, with `suffix` appended to the reserved ones."""
    used_names = {*names, *reserved_names}
    unique_names = []
    for name in names:
        unique_name = name
        while name in reserved_names and unique_name in used_names:
            unique_name += suffix
        unique_names.append(unique_name)
    return unique_names
