import numpy as np
from scipy import sparse

from stacking.tables.matrix import describe_columns, to_matrix
from stacking.tables.sparse import to_sparse_column, to_sparse_matrix


def test_sparse_block_follows_row_selections(rng):
    values = sparse.random_array((30, 8), density=0.3, rng=rng, dtype=np.float32).toarray()
    table = to_sparse_column("x", values).to_frame().slice(5)
    x = to_matrix(table, describe_columns(table))
    selected = x.take_block(np.array([9, 2, 4]), ["x"]).take_rows(np.array([True, False, True]))
    np.testing.assert_array_equal(selected.sparse_blocks["x"].to_csr().toarray(), values[[14, 9]])


def test_to_sparse_matrix_drops_entries_beyond_width():
    column = to_sparse_column("x", np.array([[1, np.nan, 3], [0, 0, 4]]))
    assert to_sparse_matrix(column, 2).toarray().tolist() == [[1, 0], [0, 0]]
