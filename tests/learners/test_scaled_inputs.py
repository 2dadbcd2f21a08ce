import numpy as np
from scipy.stats import norm, rankdata

from stacking.learners.scaled_inputs import ScaledInputEncoder
from stacking.tables.matrix import ColumnSpec, FeatureMatrix


def build_matrix(numbers, codes):
    columns = (ColumnSpec("number"), ColumnSpec("letter", ("a", "b", "c")))
    return FeatureMatrix(np.float32(np.c_[numbers, codes]), columns)


def test_scaled_input_encoder_approximates_normal_scores(rng):
    numbers = rng.lognormal(size=2000)
    x = build_matrix(numbers, np.zeros(2000))
    expected = norm.ppf((rankdata(numbers) - 0.5) / 2000) / (2 * norm.ppf(0.75))
    scaled = ScaledInputEncoder.fit(x, rank_fraction=1).transform(x)[:, 0]
    np.testing.assert_allclose(scaled, expected, atol=0.05)


def test_scaled_input_encoder_handles_missing_extreme_and_unseen_values():
    encoder = ScaledInputEncoder.fit(build_matrix([1, 2, 3, np.nan], [0, 0, 1, 0]), 0.5)
    encoded = encoder.transform(build_matrix([3, 1e30, np.nan], [1, 2, 0]))
    assert encoded[1, 0] == encoded[0, 0] > encoded[2, 0] == 0
    assert encoded[:, 1:].tolist() == [[0, 0, 1], [0, 0, 0], [1, 1, 0]]
