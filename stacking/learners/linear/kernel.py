"""A Gaussian kernel model in the Nyström approximation, a smooth complement to trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from stacking.core.errors import StackingError
from stacking.learners.base import (
    Capabilities,
    FitContext,
    LabelledData,
    get_monotone_constraints,
    sample_training_rows,
)
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.learners.linear.absolute_solver import solve_absolute_path
from stacking.learners.linear.path import (
    Solution,
    accept_approximate_solutions,
    fit_penalty_path,
    get_max_iterations,
    get_step_index,
)
from stacking.learners.linear.ridge_solver import solve_ridge_path
from stacking.learners.validation import check_positive_number
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
_MAX_TRAINING_ROW_COUNT = 20_000
_PREDICTION_BATCH_SIZE = 10_000
# Few columns need few landmarks, and the fit time is quadratic in the landmark count.
_LANDMARKS_PER_COLUMN = 6
_MIN_LANDMARK_COUNT = 500
_MAX_LANDMARK_COUNT = 2000
# Brings the whitened features near unit scale, which the solver's tolerance assumes.
_FEATURE_SCALE = 10.0
_ABSOLUTE_LOSS_TOLERANCE = 1e-5


def _compute_kernel(
    x: FeatureMatrix, design: DesignMatrixEncoder, landmarks: np.ndarray, gamma: float
) -> np.ndarray:
    """Return the kernel matrix, with a row per row of `x` and a column per landmark."""
    from sklearn.metrics.pairwise import rbf_kernel

    return rbf_kernel(design.transform(x), landmarks.astype(np.float64), gamma=gamma)


@storable
@dataclass(frozen=True, kw_only=True)
class KernelModel:
    """A kernel model whose `intercepts` and `coefficients` have one row per step of the path."""

    design: DesignMatrixEncoder
    landmarks: np.ndarray
    gamma: float
    intercepts: np.ndarray
    coefficients: np.ndarray
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        step = get_step_index(size, len(self.intercepts))
        batch_count = 1 + len(x) // _PREDICTION_BATCH_SIZE
        predictions = []
        for row_indices in np.array_split(np.arange(len(x)), batch_count):
            batch = x.take_rows(row_indices)
            kernel = _compute_kernel(batch, self.design, self.landmarks, self.gamma)
            margins = kernel @ self.coefficients[step] + self.intercepts[step]
            predictions.append(self.objective.apply_inverse_link(margins))
        return np.concatenate(predictions)


@storable
@dataclass(frozen=True)
class Kernel:
    """A Gaussian kernel model, with a ridge penalty that early stopping selects.

    It is a linear model on each row's similarity to a sample of landmark rows: the Nyström method.

    Parameters
    ----------
    width
        The kernel's squared bandwidth, as a multiple of the total variance of the standardised
        features. A larger value gives a smoother model.
    """

    width: float = 2.0
    name = "kernel"
    size = 4
    watches = True
    capabilities = Capabilities(supports_log_link=False, supports_monotone_constraints=False)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        check_positive_number(self, "width", self.width)
        if objective.has_log_link:
            raise StackingError(
                f"Kernel does not support the log link of objective={objective.kind!r}. Use Linear."
            )
        if x.offset is not None or any(get_monotone_constraints(x)):
            raise StackingError(
                "Kernel does not support a stage's `offset`, `rising` or `falling`. Use Linear."
            )

    def fit(self, training: FitContext) -> KernelModel:
        from sklearn.metrics.pairwise import rbf_kernel

        objective = training.objective
        data = sample_training_rows(training, _MAX_TRAINING_ROW_COUNT)
        design = DesignMatrixEncoder.fit(data, segment_count=1)
        # Rounded to the precision in which the landmarks are stored.
        features = design.transform(data.x).astype(np.float32).astype(np.float64)
        total_variance = float(features.var(axis=0).sum())
        gamma = 1 / (self.width * max(total_variance, 1e-9))
        landmark_indices = _sample_landmark_indices(data, training.seed)
        landmarks = features[landmark_indices].astype(np.float32)

        penalties: Sequence[float] = _PENALTIES
        if not training.watch:
            penalties = [_PENALTIES[get_step_index(training.size, len(_PENALTIES))]]
        solutions = _solve_kernel_path(
            rbf_kernel(features[landmark_indices], features, gamma=gamma),
            landmark_indices=landmark_indices,
            data=data,
            objective=objective,
            penalties=penalties,
            max_iterations=get_max_iterations(training),
        )
        if training.watch:
            solutions = accept_approximate_solutions(solutions)
        validation_kernels = [
            (validation_set, _compute_kernel(validation_set.x, design, landmarks, gamma))
            for validation_set in training.validation_sets
        ]

        def compute_losses(intercept: np.ndarray, coefficients: np.ndarray) -> list[float]:
            losses = []
            for validation_set, kernel in validation_kernels:
                predictions = objective.apply_inverse_link(kernel @ coefficients + intercept)
                losses.append(validation_set.compute_mean_loss(objective, predictions))
            return losses

        intercepts, coefficients = fit_penalty_path(
            solutions, monitor=training.watch, compute_validation_losses=compute_losses, patience=1
        )
        return KernelModel(
            design=design,
            landmarks=landmarks,
            gamma=gamma,
            intercepts=intercepts,
            coefficients=coefficients,
            objective=objective,
        )


def _sample_landmark_indices(data: LabelledData, seed: int) -> np.ndarray:
    landmark_count = np.clip(
        _LANDMARKS_PER_COLUMN * len(data.x.columns), _MIN_LANDMARK_COUNT, _MAX_LANDMARK_COUNT
    )
    return np.random.default_rng(seed).permutation(len(data))[:landmark_count]


def _solve_kernel_path(
    kernel: np.ndarray,
    *,
    landmark_indices: np.ndarray,
    data: LabelledData,
    objective: Objective,
    penalties: Sequence[float],
    max_iterations: int,
) -> Iterator[Solution]:
    """Yield each penalty's solution, with one coefficient per landmark.

    `kernel` has a row per landmark and a column per row of `data`.
    """
    # A Cholesky factor whitens the features far faster than the SVD of scikit-learn's Nystroem.
    jitter = 1e-6 * np.eye(len(landmark_indices))
    cholesky_factor = np.linalg.cholesky(kernel[:, landmark_indices] + jitter) / _FEATURE_SCALE
    kernel_mean = kernel.mean(axis=1)
    whitened = scipy.linalg.solve_triangular(
        cholesky_factor, kernel - kernel_mean[:, None], lower=True
    )
    whitened = whitened.T.astype(np.float32)
    scaled_penalties = [penalty * _FEATURE_SCALE**2 / len(data) for penalty in penalties]
    if objective.kind == "absolute":
        solutions = solve_absolute_path(
            whitened,
            data,
            scaled_penalties,
            tolerance=_ABSOLUTE_LOSS_TOLERANCE,
            max_iterations=max_iterations,
        )
    else:
        solutions = solve_ridge_path(
            whitened, data, objective, scaled_penalties, max_iterations=max_iterations
        )
    for intercept, whitened_coefficients in solutions:
        coefficients = scipy.linalg.solve_triangular(
            cholesky_factor.T, whitened_coefficients, check_finite=False
        )
        yield intercept - kernel_mean @ coefficients, coefficients
