"""Scaling of sparse columns, for the linear models that read them."""

import numpy as np
import scipy


def compute_sparse_scales(rows: scipy.sparse.csr_array) -> np.ndarray:
    """Return the factor of each matrix column, after which rows have a mean squared norm of 1.

    Columns with values above 1, such as counts or amounts, are first reduced to that range. Others
    keep their relative scale, which in TF-IDF is deliberate.
    """
    maximums = np.ones(rows.shape[1], np.float32)
    np.maximum.at(maximums, rows.indices, np.abs(rows.data))
    squared_sum = np.square(rows.data / maximums[rows.indices]).sum(dtype=np.float64)
    norm = float(np.sqrt(squared_sum / rows.shape[0])) or 1.0
    return 1 / (maximums * norm)


def scale_columns(rows: scipy.sparse.csr_array, scales: np.ndarray) -> scipy.sparse.csr_array:
    """Return `rows` with each column multiplied by its entry of `scales`."""
    values = rows.data * scales[rows.indices]
    return scipy.sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
