import numpy as np
import pytest
from scipy import sparse

from stacking.learners.glm.block_matrix import to_block_matrix


@pytest.mark.parametrize("columns", [slice(None), slice(0, 1), slice(4, 5)])
def test_to_block_matrix_has_the_cross_products_of_the_design(rng, columns):
    row_count = 10_000
    one_hot = np.eye(4)[rng.integers(4, size=(2, row_count))]
    numbers = rng.normal(size=row_count)
    design = np.c_[np.ones(row_count), one_hot[0, :, 1:], numbers, one_hot[1], np.zeros(row_count)]
    design = design[:, columns]
    weight = rng.random(row_count)
    actual = to_block_matrix(sparse.csc_array(design)).sandwich(weight)
    np.testing.assert_allclose(actual, design.T @ (weight[:, None] * design))
