import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern

from stacking.learners.gaussian_process.covariance import (
    CONSTANT_VARIANCE,
    _compute_gradient,
    compute_covariance,
    compute_distances,
)


def build_sklearn_kernel(smoothness):
    return Matern(length_scale=np.sqrt(2 * smoothness), nu=smoothness) + CONSTANT_VARIANCE


@pytest.mark.parametrize("smoothness", [0.5, 1.5])
def test_compute_covariance_matches_sklearn(rng, smoothness):
    left, right = rng.normal(size=(2, 20, 3))
    actual = compute_covariance(compute_distances(left, right), smoothness)
    np.testing.assert_allclose(actual, build_sklearn_kernel(smoothness)(left, right))


@pytest.mark.parametrize("smoothness", [0.5, 1.5])
def test_compute_gradient_matches_finite_differences_of_the_likelihood(rng, smoothness):
    inputs = rng.normal(size=(30, 3))
    labels = np.sin(2 * inputs[:, 0]) + 0.1 * rng.normal(size=30)

    def compute_log_likelihood(parameters):
        covariance = build_sklearn_kernel(smoothness)(inputs * np.exp(parameters[:3]))
        covariance += np.exp(parameters[3]) * np.eye(30)
        signal_variance = labels @ np.linalg.solve(covariance, labels) / 30
        return multivariate_normal(cov=signal_variance * covariance).logpdf(labels)

    expected = approx_fprime(np.r_[0, 0, 0, np.log(0.2)], compute_log_likelihood, 1e-6)
    columns, noise = _compute_gradient(inputs, labels[:, None], np.full(30, 0.2), smoothness)
    np.testing.assert_allclose([*columns, noise], expected, rtol=0.01)
