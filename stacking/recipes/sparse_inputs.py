"""Converting a SciPy sparse matrix to a table whose size is proportional to its entries."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from stacking.tables.sparse import to_sparse_column

SPARSE_COLUMN = "(sparse)"
MAX_DENSE_COLUMN_COUNT = 64


def select_dense_indices(matrix: Any) -> np.ndarray:
    """Return the sorted indices of the columns that have the most non-zero values."""
    entry_counts = sparse.csr_array(matrix, copy=True).count_nonzero(axis=0)
    return np.sort(np.argsort(-entry_counts, kind="stable")[:MAX_DENSE_COLUMN_COUNT])


def convert_sparse_matrix(matrix: Any, dense_indices: np.ndarray) -> pl.DataFrame:
    """Return the columns at `dense_indices`, and if there are others, a sparse column of all."""
    rows = sparse.csr_array(matrix, dtype=np.float64)
    columns = [
        pl.Series(f"x{index}", values, nan_to_null=True)
        for index, values in zip(dense_indices, rows[:, dense_indices].toarray().T, strict=True)
    ]
    if len(dense_indices) < rows.shape[1]:
        columns.append(to_sparse_column(SPARSE_COLUMN, rows))
    return pl.DataFrame(columns)
