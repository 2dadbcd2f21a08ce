"""Sparse columns: a table column in which each cell holds one row of a sparse matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy

# A dataclass evaluates its annotations, but not an alias, so scipy.sparse is imported on first use.
type _SparseRows = scipy.sparse.csr_array

SPARSE_DTYPE = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float32}))


@dataclass(frozen=True, eq=False)
class SparseBlock:
    """The rows `row_indices` of `source`. They are copied only for a learner that reads them."""

    source: _SparseRows
    row_indices: np.ndarray

    @classmethod
    def from_column(cls, column: pl.Series, width: int) -> SparseBlock:
        return cls(to_sparse_matrix(column, width), np.arange(len(column)))

    def take_rows(self, row_indices: np.ndarray) -> SparseBlock:
        return SparseBlock(self.source, self.row_indices[row_indices])

    def to_csr(self) -> scipy.sparse.csr_array:
        """Return a copy of the rows."""
        return self.source[self.row_indices]


def is_sparse_column(column: pl.Series) -> bool:
    return column.dtype == SPARSE_DTYPE


def to_sparse_column(name: str, matrix: Any) -> pl.Series:
    """Convert a matrix to a sparse column, without its zeros and its non-finite values.

    >>> to_sparse_column("x", np.array([[0, 2], [0, 0]])).to_list()
    [[{'index': 1, 'value': 2.0}], []]
    """
    import pyarrow as pa

    rows = scipy.sparse.csr_array(matrix, dtype=np.float32, copy=True)
    rows.sum_duplicates()
    rows.data[~np.isfinite(rows.data)] = 0
    rows.eliminate_zeros()
    entries = pa.StructArray.from_arrays(
        [rows.indices.astype(np.int32, copy=False), rows.data], names=["index", "value"]
    )
    return pl.Series(name, pa.LargeListArray.from_arrays(rows.indptr.astype(np.int64), entries))


def measure_sparse_width(column: pl.Series) -> int:
    """Return the number of matrix columns up to the last that has an entry, and at least 1."""
    indices, _ = _get_entries(column)
    return int(indices.max(initial=0)) + 1


def to_sparse_matrix(column: pl.Series, width: int) -> scipy.sparse.csr_array:
    """Convert a sparse column to a matrix of `width` columns. Entries beyond them are dropped."""
    indices, values = _get_entries(column)
    offsets = np.r_[0, column.list.len().fill_null(0).to_numpy().cumsum(dtype=np.int64)]
    # scikit-learn's solvers are faster with 32-bit indices.
    offsets = offsets.astype(scipy.sparse.get_index_dtype(maxval=len(indices)))
    stored_width = max(width, int(indices.max(initial=0)) + 1)
    matrix = scipy.sparse.csr_array((values, indices, offsets), shape=(len(column), stored_width))
    return matrix if stored_width == width else matrix[:, :width]


def _get_entries(column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    entries = column.to_arrow().flatten()
    return entries.field("index").to_numpy(), entries.field("value").to_numpy()
