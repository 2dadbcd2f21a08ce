"""Counts and means across rows, such as a location's popularity, without the row's own group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from stacking.serialization.registry import storable
from stacking.tables.categories import normalise_categories

# The distinct keys; each key's sums and counts; each group's key and ID; each group's values.
# Saved models store it as this tuple.
type LookupState = tuple[pl.DataFrame, np.ndarray, pl.DataFrame, np.ndarray]


@storable
@dataclass(frozen=True)
class Lookup:
    """A leave-one-group-out count, and means, over the groups that share a row's key.

    A group counts once, by its first row. Its later rows are its future: if they were in the
    totals, a tree could recover them by subtraction. Unlabelled rows passed to `fit` are counted
    too. After `fit`, the totals are fixed.

    Parameters
    ----------
    name
        The prefix of the output columns: NAME_count, and NAME_KEY for each key of `of`.
    by
        The names of the columns that form the key, such as a region.
    group
        The name of the column that identifies a group, such as a customer.
    of
        The expressions to average, by the suffix of their output column.
    """

    name: str
    by: Sequence[str]
    group: str
    of: Mapping[str, pl.Expr] = field(default_factory=dict)

    @property
    def reads(self) -> tuple[str, ...]:
        """The names of the input columns."""
        averaged_columns = (
            name for expression in self.of.values() for name in expression.meta.root_names()
        )
        return (*self.by, self.group, *averaged_columns)

    def learn(self, table: pl.DataFrame) -> LookupState:
        """Compute each key's totals, and each group's contribution to them."""
        first_rows = table.filter(pl.col(self.group).is_first_distinct())
        group_keys = self._build_keys(first_rows)
        is_counted = group_keys["key"].is_not_null() & group_keys["group"].is_not_null()
        first_rows = first_rows.filter(is_counted)
        group_keys = group_keys.filter(is_counted)

        # The first column is constant, so that its total is the number of groups.
        expressions = [pl.repeat(1.0, pl.len()), *self.of.values()]
        group_values = first_rows.select(
            expression.cast(pl.Float32).alias(str(index))
            for index, expression in enumerate(expressions)
        ).to_numpy()

        distinct_keys = group_keys.select(pl.col("key").unique().sort())
        key_indices = (group_keys["key"].rank("dense") - 1).to_numpy()
        key_totals = [
            np.bincount(key_indices, weights=column, minlength=len(distinct_keys))
            for column in _to_sums_and_counts(group_values).T
        ]
        return distinct_keys, np.column_stack(key_totals), group_keys, group_values

    def apply(self, state: LookupState, table: pl.DataFrame) -> pl.DataFrame:
        """Return the output columns for `table`, given the `state` that `learn` returned."""
        distinct_keys, key_totals, group_keys, group_values = state
        row_keys = self._build_keys(table)
        row_totals = _gather_by_key(row_keys, distinct_keys, key_totals, fill_value=0)
        row_group_values = _gather_by_key(row_keys, group_keys, group_values, fill_value=np.nan)
        other_group_totals = row_totals - _to_sums_and_counts(row_group_values)

        sums, counts = np.split(other_group_totals, 2, axis=1)
        outputs = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0.5)
        outputs[:, 0] = counts[:, 0]
        names = [f"{self.name}_{suffix}" for suffix in ("count", *self.of)]
        return pl.DataFrame(outputs.astype(np.float32), schema=names, orient="row").fill_nan(None)

    def _build_keys(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return each row's `key` and `group` as normalised strings."""
        key_parts = [normalise_categories(pl.col(name)) for name in self.by]
        return table.select(
            key=pl.concat_str(key_parts, separator="\0"),
            group=normalise_categories(pl.col(self.group)),
        )


def _to_sums_and_counts(values: np.ndarray) -> np.ndarray:
    """Return `values` with NaN as 0, followed by one non-missing indicator per column."""
    return np.hstack([np.nan_to_num(values), ~np.isnan(values)])


def _gather_by_key(
    requested_keys: pl.DataFrame, keys: pl.DataFrame, values: np.ndarray, fill_value: float
) -> np.ndarray:
    """Return the row of `values` for each requested key, or `fill_value` for an unknown key."""
    matches = requested_keys.join(
        keys.with_row_index(), on=keys.columns, how="left", maintain_order="left"
    )
    row_indices = matches["index"]
    result = np.full((len(requested_keys), values.shape[1]), fill_value, dtype=values.dtype)
    result[row_indices.is_not_null()] = values[row_indices.drop_nulls()]
    return result
