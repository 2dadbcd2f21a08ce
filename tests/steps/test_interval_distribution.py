import numpy as np
import pytest
from scipy import stats

from stacking.steps.intervals.distribution import ResidualDistribution, RowDistributions

PROBABILITIES = np.linspace(1e-4, 1 - 1e-4, 2001)


def compute_normal_bounds(nonzero_probability, location, is_non_negative):
    residuals = ResidualDistribution(
        probabilities=PROBABILITIES,
        quantiles=stats.norm.ppf(PROBABILITIES),
        is_non_negative=is_non_negative,
        integer_tolerance=None,
    )
    rows = RowDistributions(
        prediction=np.array([nonzero_probability * location]),
        nonzero_probability=np.array([nonzero_probability]),
        location=np.array([location]),
        scale=np.array([2.0]),
    )
    return np.concatenate(residuals.compute_bounds(rows, 0.1))


@pytest.mark.parametrize(
    ("nonzero_probability", "location"), [(1, 9), (1, -9), (0.98, 9), (0.5, 1), (0.3, -9)]
)
def test_bounds_match_the_quantiles_of_a_simulated_mixture(nonzero_probability, location, rng):
    labels = rng.normal(location, 2, 200_000) * (rng.random(200_000) < nonzero_probability)
    bounds = compute_normal_bounds(nonzero_probability, location, is_non_negative=False)
    np.testing.assert_allclose(bounds, np.quantile(labels, [0.05, 0.95]), atol=0.05)


def test_lower_bound_of_zero_leaves_the_miscoverage_to_the_upper_tail():
    expected = [0, stats.norm.ppf(1 - 0.1 / 0.4, 20, 2)]
    np.testing.assert_allclose(compute_normal_bounds(0.4, 20, True), expected, atol=0.01)


def test_bounds_of_an_unlikely_amount_extend_from_zero_to_the_prediction():
    np.testing.assert_allclose(compute_normal_bounds(0.01, 20, True), [0, 0.2])
