"""Detection of duplicate rows."""

import numpy as np
import polars as pl
import scipy

from stacking.tables.categories import normalise_categories


def assign_row_ids(table: pl.DataFrame) -> np.ndarray:
    """Return an ID for each row that its duplicates share, in order of first occurrence."""
    _, first_rows, hash_ranks = np.unique(table.hash_rows(), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[hash_ranks]


def has_excess_duplicates(table: pl.DataFrame, row_ids: np.ndarray) -> bool:
    """Return whether `table` has clearly more duplicates than with each column shuffled.

    `row_ids` is the result of `assign_row_ids`.
    """
    row_count = len(row_ids)
    distinct_count = int(row_ids.max()) + 1
    if distinct_count == row_count:
        return False
    shuffled_distinct_count = count_shuffled_distinct_rows(table)
    if row_count - distinct_count > 2 * (row_count - shuffled_distinct_count) + 2:
        return True
    # Where most rows are duplicates even after shuffling, their number cannot double.
    return 50 < distinct_count < 0.75 * shuffled_distinct_count


def count_shuffled_distinct_rows(table: pl.DataFrame) -> int:
    """Return the number of distinct rows that `table` would have with independent columns."""
    rng = np.random.default_rng(0)
    shuffled = pl.DataFrame([column.gather(rng.permutation(len(table))) for column in table])
    return shuffled.hash_rows().n_unique()


def hash_key(key_columns: pl.DataFrame) -> pl.Series:
    """Return a hash of each row's key, or null where all of `key_columns` are missing."""
    key_columns = key_columns.with_columns(normalise_categories(pl.col(pl.String)))
    has_value = key_columns.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return key_columns.hash_rows().set(~has_value, None)


def assign_key_ids(key_columns: pl.DataFrame) -> np.ndarray:
    """Return an ID for each row that rows with the same key share. A missing key matches none."""
    hashes = hash_key(key_columns)
    singleton_index = pl.when(hashes.is_null()).then(pl.int_range(len(hashes)))
    return assign_row_ids(pl.select(hash=hashes, singleton_index=singleton_index))


def merge_partitions(left_ids: np.ndarray, right_ids: np.ndarray) -> np.ndarray:
    """Return group IDs under which rows are together if either argument puts them together."""
    left_count = left_ids.max() + 1
    node_count = left_count + right_ids.max() + 1
    edges = (left_ids, left_count + right_ids)
    graph = scipy.sparse.coo_array((np.ones(len(left_ids)), edges), (node_count, node_count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][left_ids]
