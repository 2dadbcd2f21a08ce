import numpy as np
from scipy import sparse

from stacking import SparseEncode
from stacking.learners.base import LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import describe_columns, to_matrix
from stacking.tables.sparse import to_sparse_column


def test_sparse_encode_scores_training_rows_out_of_fold(rng):
    table = to_sparse_column(
        "x", sparse.random_array((300, 5000), density=0.01, rng=rng)
    ).to_frame()
    x = to_matrix(table, describe_columns(table))
    y = rng.normal(size=300)
    data = LabelledData(x, y, np.ones(300), np.arange(300))
    encoder, encoded = SparseEncode().encode(data, Objective("regression"), seed=0)
    assert abs(np.corrcoef(encoded.values[:, -1], y)[0, 1]) < 0.2
    assert np.corrcoef(encoder.transform(x).values[:, -1], y)[0, 1] > 0.9
