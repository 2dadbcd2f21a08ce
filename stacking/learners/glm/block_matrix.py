"""Conversion of a design matrix to glum's format, with indicator columns as categorical blocks.

tabmat is imported inside functions, for the reasons that `glum_solver` gives.
"""

from typing import Any

import numpy as np
import scipy

# With fewer rows, the overhead for each pair of blocks exceeds the saving.
_MIN_SPLIT_ROW_COUNT = 10_000


def to_block_matrix(design: scipy.sparse.csc_array) -> Any:
    """Return a tabmat matrix that equals `design`.

    Consecutive indicator columns without a common row form one categorical block, whose cross
    products are several times as fast as those of a sparse block.
    """
    import pandas as pd
    import tabmat

    design = scipy.sparse.csc_matrix(design)
    row_count, column_count = design.shape
    if row_count < _MIN_SPLIT_ROW_COUNT:
        return tabmat.SparseMatrix(design)
    # Per block: each row's column within it, from 1, or 0 for none. And its columns in `design`.
    block_codes: list[np.ndarray] = []
    block_indices: list[list[int]] = []
    other_indices = []
    for index in range(column_count):
        entries = slice(design.indptr[index], design.indptr[index + 1])
        if not (design.data[entries] == 1).all():
            other_indices.append(index)
            continue
        rows = design.indices[entries]
        if not block_codes or block_codes[-1][rows].any():
            block_codes.append(np.zeros(row_count, dtype=np.int32))
            block_indices.append([])
        block_indices[-1].append(index)
        block_codes[-1][rows] = len(block_indices[-1])
    blocks = [
        tabmat.CategoricalMatrix(
            pd.Categorical.from_codes(codes, range(len(indices) + 1)), drop_first=True
        )
        for codes, indices in zip(block_codes, block_indices, strict=True)
    ]
    if other_indices:
        blocks.append(tabmat.SparseMatrix(design[:, other_indices]))
        block_indices.append(other_indices)
    return tabmat.SplitMatrix(blocks, [np.array(indices) for indices in block_indices])
