import numpy as np

from stacking.core.hashing import compute_hash


def test_compute_hash_ignores_memory_layout(rng):
    values = rng.random((3, 4))
    assert compute_hash(values) == compute_hash(np.asfortranarray(values))


def test_compute_hash_distinguishes_shape_data_type_and_values():
    arrays = [np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64), np.ones(4), np.zeros((0, 2))]
    assert len({compute_hash(array) for array in arrays}) == len(arrays)
