"""`Folds`: how rows are assigned to cross-validation folds, and the resulting assignment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.serialization.registry import storable
from stacking.splitting.duplicates import (
    assign_key_ids,
    assign_row_ids,
    has_excess_duplicates,
    merge_partitions,
)
from stacking.tables.categories import compute_dense_codes

FoldSet = tuple[int, ...]
# The fold of extra rows, which first-level stages train on and which are never scored.
EXTRA_FOLD = -1
# The fold of extra rows that duplicate a scored row, which nothing may train on.
UNUSED_FOLD = -2
MIN_FOLD_COUNT = 3
MAX_FOLD_COUNT = 20
MAX_MISSING_TIME_FRACTION = 0.02


@dataclass(frozen=True, kw_only=True)
class FoldAssignment:
    """The fold of each row.

    `group_ids` number the independent units that standard errors count. `inner_group_ids` number
    the rows that stay together inside a fit, for instance in target encoding.
    """

    fold: np.ndarray
    group_ids: np.ndarray
    inner_group_ids: np.ndarray
    is_time_ordered: bool = False

    @property
    def all_folds(self) -> FoldSet:
        return tuple(range(int(self.fold.max()) + 1))

    def get_training_folds(self, visible_folds: FoldSet, fold: int) -> FoldSet:
        """Return the `visible_folds` that a model may train on in order to predict `fold`."""
        if self.is_time_ordered:
            return tuple(other for other in visible_folds if other < fold)
        return tuple(other for other in visible_folds if other != fold)

    def get_predictable_folds(self, visible_folds: FoldSet, depth: int) -> FoldSet:
        """Return the `visible_folds` with enough earlier folds for a chain of `depth` stages."""
        return visible_folds[depth:] if self.is_time_ordered else visible_folds

    def get_row_indices(self, folds: Iterable[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.fold, list(folds)))


@storable
@dataclass(frozen=True)
class Folds:
    """How rows are assigned to cross-validation folds.

    Parameters
    ----------
    n
        The number of folds, from 3 to 20.
    group
        A column, such as a customer's ID, whose rows share a fold.
    time
        A column of dates or numbers. Folds are then consecutive blocks, each of which is
        predicted from the earlier ones.
    column
        A column that holds each row's fold.
    stratify
        Whether to balance the classes, or zero against other amounts, between folds.
    copies
        Whether rows that are equal in every feature share a fold. By default they do, unless they
        are equal only by chance.
    duplicate_keys
        Lists of columns. Rows that are equal in all the columns of any one list share a fold.
        Unlike `group`, these columns remain features.
    keep_time
        Whether the `time` column is also a feature.
    """

    n: int = 5
    group: str | None = None
    time: str | None = None
    column: str | None = None
    stratify: bool = True
    copies: bool | None = None
    duplicate_keys: Sequence[Sequence[str]] = ()
    keep_time: bool = False

    def __post_init__(self) -> None:
        _check_fold_count(self.n, f"{self.n} folds were requested")
        if self.time and self.column:
            raise StackingError(
                f"Folds has both time={self.time!r} and column={self.column!r}. Choose one."
            )
        if self.duplicate_keys and (self.time or self.column):
            raise StackingError(
                "`duplicate_keys` cannot be combined with `time` or `column`, which already fix "
                "each row's fold. Remove one of them."
            )
        if any(isinstance(key, str) or not key for key in self.duplicate_keys):
            raise StackingError(
                f"`duplicate_keys` is {self.duplicate_keys!r}. Give lists of column names, such "
                "as [['name', 'birth_date']]."
            )

    @property
    def columns(self) -> list[str]:
        """The columns that define the folds, and are therefore not features."""
        time = None if self.keep_time else self.time
        return [name for name in (self.group, time, self.column) if name]

    @property
    def required_columns(self) -> list[str]:
        """All the columns that the folds are computed from."""
        names = [self.group, self.time, self.column, *self.key_columns]
        return [name for name in dict.fromkeys(names) if name]

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(name for key in self.duplicate_keys for name in key))

    def describe_scheme(self) -> str:
        if self.time:
            return f"folds forward in time by {self.time!r}"
        if self.column:
            return f"the folds in {self.column!r}"
        if self.group:
            return f"folds grouped by {self.group!r}"
        if self.duplicate_keys:
            first_key, *other_keys = self.duplicate_keys
            alternatives = f" (or in {len(other_keys)} other set(s))" if other_keys else ""
            return f"rows that agree in {format_values(first_key)}{alternatives} share a fold"
        return "duplicates share a fold" if self.copies else "random folds"

    def assign_rows(
        self, table: pl.DataFrame, features: pl.DataFrame, strata: np.ndarray, seed: int
    ) -> tuple[FoldAssignment, list[str]]:
        """Return the folds of `table`, and notes for the user."""
        group_ids = compute_dense_codes(table[self.group]) if self.group else np.arange(len(table))
        if self.time:
            # The first block is only trained on, and the second is only for inner validation.
            assignment = FoldAssignment(
                fold=assign_time_blocks(table[self.time], self.n + 2),
                group_ids=group_ids,
                inner_group_ids=group_ids,
                is_time_ordered=True,
            )
            return assignment, []
        if self.column:
            return self._read_fold_column(table[self.column], table, features, group_ids)

        group_count = group_ids.max() + 1
        if group_count < self.n:
            unit = f"distinct value(s) of {self.group!r}" if self.group else "row(s) to train on"
            raise StackingError(
                f"{self.n} folds need at least {self.n} groups, but the table has {group_count} "
                f"{unit}. Use fewer folds or more data."
            )
        merged_ids, notes = self._merge_duplicates(self._merge_keys(group_ids, table), features)
        # Splitting a few duplicates inside a fit lets it learn how predictive an exact match is.
        # If merging removes over 10% of the groups, such matches would dominate the fit.
        has_few_duplicates = merged_ids.max() > 0.9 * group_ids.max()
        strata = strata if self.stratify else np.zeros(len(table))
        assignment = FoldAssignment(
            fold=_assign_stratified_folds(merged_ids, strata, self.n, seed),
            group_ids=merged_ids,
            inner_group_ids=group_ids if has_few_duplicates else merged_ids,
        )
        return assignment, notes

    def _read_fold_column(
        self, column: pl.Series, table: pl.DataFrame, features: pl.DataFrame, group_ids: np.ndarray
    ) -> tuple[FoldAssignment, list[str]]:
        _reject_missing_values(column, "fold")
        fold = compute_dense_codes(column)
        fold_count = int(fold.max()) + 1
        _check_fold_count(fold_count, f"Column {column.name!r} has {fold_count} folds")
        first_rows = _get_first_rows(group_ids)
        split_rows = np.flatnonzero(fold != fold[first_rows])
        if self.group and len(split_rows):
            row = int(split_rows[0])
            raise StackingError(
                f"Column {column.name!r} puts {self.group} {table[self.group][row]!r} in folds "
                f"{column[int(first_rows[row])]!r} and {column[row]!r}. Give all its rows one fold."
            )
        notes = []
        if self.copies is not False and features.width and _separates_duplicates(fold, features):
            notes.append(
                f"Column {column.name!r} puts duplicate rows in different folds, so the score is "
                "optimistically biased for new rows."
            )
        return FoldAssignment(fold=fold, group_ids=group_ids, inner_group_ids=group_ids), notes

    def _merge_keys(self, group_ids: np.ndarray, table: pl.DataFrame) -> np.ndarray:
        """Merge the groups that have a value of one of `duplicate_keys` in common."""
        for key in self.duplicate_keys:
            group_ids = merge_partitions(group_ids, assign_key_ids(table.select(key)))
        if self.duplicate_keys and group_ids.max() + 1 < self.n:
            raise StackingError(
                f"`duplicate_keys` join the rows into {group_ids.max() + 1} group(s), too few for "
                f"{self.n} folds. Use keys with more columns."
            )
        return group_ids

    def _merge_duplicates(
        self, group_ids: np.ndarray, features: pl.DataFrame
    ) -> tuple[np.ndarray, list[str]]:
        """Merge the groups that have a duplicate row in common."""
        if self.copies is False or not features.width:
            return group_ids, []
        row_ids = assign_row_ids(features)
        if not (self.copies or has_excess_duplicates(features, row_ids)):
            return group_ids, []
        # A row with more duplicates than a fold holds is so common that new rows will have it too.
        max_group_size = len(group_ids) / self.n
        is_common = np.bincount(row_ids)[row_ids] > max_group_size
        singleton_ids = row_ids.max() + 1 + np.arange(len(row_ids))
        merged_ids = merge_partitions(group_ids, np.where(is_common, singleton_ids, row_ids))
        if merged_ids.max() == group_ids.max():
            return group_ids, []
        duplicate_fraction = np.mean(np.bincount(row_ids)[row_ids] > 1)
        finding = f"{duplicate_fraction:.1%} of the rows have a duplicate in every feature"
        if merged_ids.max() < self.n or np.bincount(merged_ids).max() > 2 * max_group_size:
            return group_ids, [f"{finding}, but they link too many groups to share a fold."]
        return merged_ids, [] if self.copies else [f"{finding}. Duplicates share a fold."]


def _get_first_rows(group_ids: np.ndarray) -> np.ndarray:
    """Return for each row the index of the first row of its group."""
    return np.unique(group_ids, return_index=True)[1][group_ids]


def _separates_duplicates(fold: np.ndarray, features: pl.DataFrame) -> bool:
    row_ids = assign_row_ids(features)
    is_separated = (fold != fold[_get_first_rows(row_ids)]).any()
    return bool(is_separated) and has_excess_duplicates(features, row_ids)


def assign_time_blocks(time: pl.Series, block_count: int) -> np.ndarray:
    """Return blocks of about equal size, in the order of `time`. Equal times share a block.

    A few rows without a time go into the first block, which is never scored.
    """
    if time.null_count() > MAX_MISSING_TIME_FRACTION * len(time):
        _reject_missing_values(time, "time")
    if not (time.dtype.is_numeric() or time.dtype.is_temporal()):
        raise StackingError(
            f"The time column {time.name!r} holds text such as {time[0]!r}, whose order is "
            "unknown. Write it as numbers or dates."
        )
    time_ranks = compute_dense_codes(time.fill_null(strategy="min"))
    if time_ranks.max() < block_count:
        return time_ranks
    row_counts = np.bincount(time_ranks)
    earlier_row_counts = np.cumsum(row_counts) - row_counts
    blocks = np.unique(earlier_row_counts * block_count // len(time), return_inverse=True)[1]
    return blocks[time_ranks]


def _assign_stratified_folds(
    group_ids: np.ndarray, strata: np.ndarray, fold_count: int, seed: int
) -> np.ndarray:
    """Sort the groups by stratum, size and then at random, and assign folds round-robin."""
    group_sizes = np.bincount(group_ids)
    group_count = len(group_sizes)
    group_strata = np.full(group_count, -np.inf)
    np.maximum.at(group_strata, group_ids, strata)
    random_ranks = np.random.default_rng(seed).permutation(group_count)
    order = np.lexsort((random_ranks, -group_sizes, group_strata))
    group_folds = np.empty(group_count, dtype=np.int64)
    group_folds[order] = np.arange(group_count) % fold_count
    return group_folds[group_ids]


def _check_fold_count(fold_count: int, description: str) -> None:
    if not MIN_FOLD_COUNT <= fold_count <= MAX_FOLD_COUNT:
        raise StackingError(
            f"{description}, but nested cross-validation takes from {MIN_FOLD_COUNT} to "
            f"{MAX_FOLD_COUNT}."
        )


def _reject_missing_values(column: pl.Series, role: str) -> None:
    if column.has_nulls():
        raise StackingError(
            f"The {role} column {column.name!r} is empty in {column.null_count():,} row(s), so "
            "they have no fold. Fill it in, or remove those rows."
        )
