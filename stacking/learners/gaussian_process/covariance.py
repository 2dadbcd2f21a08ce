"""The Matérn covariance function, and the estimation of its hyperparameters."""

from dataclasses import dataclass

import numpy as np
import scipy

from stacking.learners.base import FitContext

# The prior variance of the constant mean, relative to that of the signal.
CONSTANT_VARIANCE = 1.0
_INITIAL_NOISE = 0.3
_MIN_NOISE = 1e-4
# Single precision is twice as fast, and its rounding errors are far below this noise variance.
_MIN_SINGLE_PRECISION_NOISE = 2e-3
_BATCH_SIZE = 400
_DISTANCE_BLOCK_SIZE = 200
_LEARNING_RATE = 0.22
_GRADIENT_DECAY = 0.7
_SQUARED_GRADIENT_DECAY = 0.9
# Added to the distances that the exponential covariance's gradient divides by.
_MIN_DISTANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """Each input column's inverse length scale, and the noise variance relative to the signal's."""

    input_scales: np.ndarray
    noise: float


def compute_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the Euclidean distances, with a row per row of `left`."""
    squares = (-2 * left) @ right.T
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def compute_covariance(distances: np.ndarray, smoothness: float) -> np.ndarray:
    """Return the Matérn covariance of `smoothness` 0.5 or 1.5, plus that of the constant mean."""
    covariance = np.negative(distances)
    np.exp(covariance, out=covariance)
    if smoothness > 1:
        covariance *= 1 + distances
    covariance += CONSTANT_VARIANCE
    return covariance


def compute_training_distances(inputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the distances between the rows of `inputs`, in the precision that `noise` needs."""
    is_noisy = noise.min() >= _MIN_SINGLE_PRECISION_NOISE
    distances = np.empty((len(inputs), len(inputs)), np.float32 if is_noisy else np.float64)
    # They are computed in double precision, since the square root amplifies rounding near 0.
    for start in range(0, len(inputs), _DISTANCE_BLOCK_SIZE):
        rows = slice(start, start + _DISTANCE_BLOCK_SIZE)
        distances[rows] = compute_distances(inputs[rows], inputs)
    return distances


def factorise_covariance(distances: np.ndarray, noise: np.ndarray, smoothness: float) -> np.ndarray:
    """Return the lower Cholesky factor of the labels' covariance. `noise` has one value per row."""
    covariance = compute_covariance(distances, smoothness)
    np.fill_diagonal(covariance, 1 + CONSTANT_VARIANCE + noise)
    return scipy.linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)


def estimate_hyperparameters(
    training: FitContext,
    inputs: np.ndarray,
    labels: np.ndarray,
    column_groups: np.ndarray,
    *,
    smoothness: float,
    step_count: int,
    shrinkage: float,
) -> Hyperparameters:
    """Maximise the marginal likelihood of batches of rows by Adam.

    Columns with the same value in `column_groups` share a length scale. Their logarithms have a
    normal prior of precision `shrinkage` around a common value. Random batches show the trend, and
    they alternate with neighbourhoods, which show how the labels vary at short distances.
    """
    rng = np.random.default_rng(training.seed)
    row_count = len(inputs)
    batch_size = min(row_count, _BATCH_SIZE)
    group_count = int(column_groups.max()) + 1
    mean_distance = np.sqrt(2 * inputs.var(axis=0, dtype=np.float64).sum()) or 1.0
    # On the log scale: each group's relative scale, the common scale, and the noise.
    common_scale = smoothness - 1 - np.log(mean_distance)
    parameters = np.r_[np.zeros(group_count), common_scale, np.log(_INITIAL_NOISE)]
    step_factors = np.r_[np.ones(group_count + 1), 2]
    mean_gradient = np.zeros_like(parameters)
    mean_square = np.zeros_like(parameters)

    def decode_parameters() -> Hyperparameters:
        input_scales = np.exp(parameters[column_groups] + parameters[-2])
        return Hyperparameters(input_scales=input_scales, noise=np.exp(parameters[-1]) + _MIN_NOISE)

    for step in range(1, step_count + 1):
        training.check_deadline()
        current = decode_parameters()
        if step % 2 == 0 and row_count > 2 * batch_size:
            rows = _sample_neighbourhood(inputs, current.input_scales, batch_size, rng)
        else:
            rows = rng.choice(row_count, batch_size, replace=False)
        column_gradient, noise_gradient = _compute_gradient(
            inputs[rows] * current.input_scales,
            labels[rows],
            current.noise / training.data.weight[rows],
            smoothness,
        )
        prior_gradient = shrinkage * parameters[:group_count] * batch_size / row_count
        group_gradient = np.bincount(column_groups, column_gradient) - prior_gradient
        gradient = np.r_[group_gradient, column_gradient.sum(), noise_gradient]

        mean_gradient += (1 - _GRADIENT_DECAY) * (gradient - mean_gradient)
        mean_square += (1 - _SQUARED_GRADIENT_DECAY) * (gradient**2 - mean_square)
        magnitude = np.sqrt(mean_square / (1 - _SQUARED_GRADIENT_DECAY**step))
        # Without this term, a column that hardly matters would move as fast as any other.
        magnitude[:group_count] += 0.3 * magnitude[:group_count].mean()
        direction = mean_gradient / (1 - _GRADIENT_DECAY**step) / (magnitude + 1e-8)
        parameters += _LEARNING_RATE * (1 - step / (step_count + 1)) * step_factors * direction
    return decode_parameters()


def _sample_neighbourhood(
    inputs: np.ndarray, input_scales: np.ndarray, row_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of the `row_count` rows that are nearest to a random one."""
    differences = inputs - inputs[rng.integers(len(inputs))]
    squared_distances = np.square(differences, out=differences) @ np.float32(input_scales**2)
    return np.argpartition(squared_distances, row_count)[:row_count]


def _compute_gradient(
    inputs: np.ndarray, labels: np.ndarray, noise: np.ndarray, smoothness: float
) -> tuple[np.ndarray, float]:
    """Return the log likelihood's gradient in each column's log scale, and in the log noise.

    `inputs` are already scaled. The signal variance takes its maximum likelihood value.
    """
    inputs = inputs - inputs.mean(axis=0)
    distances = compute_training_distances(inputs, noise)
    inputs = inputs.astype(distances.dtype)
    labels = labels.astype(distances.dtype)
    factor = factorise_covariance(distances, noise, smoothness)
    # Unlike `cho_solve`, these two calls release the GIL.
    inverse_factor = scipy.linalg.inv(factor, assume_a="lower triangular", check_finite=False)
    precision = inverse_factor.T @ inverse_factor
    coefficients = precision @ labels
    signal_variance = max(float((coefficients * labels).mean()), 1e-6)
    # Twice the gradient in each entry of the covariance matrix.
    sensitivity = np.dot(coefficients, coefficients.T / (signal_variance * labels.shape[1]))
    sensitivity -= precision
    noise_gradient = float(sensitivity.diagonal() @ noise / 2)

    # Multiply by the covariance's derivative in the distance, divided by minus the distance.
    if smoothness < 1:
        sensitivity /= distances + _MIN_DISTANCE
    sensitivity *= np.exp(np.negative(distances, out=distances), out=distances)
    np.fill_diagonal(sensitivity, 0)
    cross_terms = (inputs * (sensitivity @ inputs)).sum(axis=0)
    return cross_terms - sensitivity.sum(axis=1) @ np.square(inputs), noise_gradient
