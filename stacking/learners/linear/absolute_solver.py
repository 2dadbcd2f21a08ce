"""A path of ridge penalties for the absolute loss: median regression, solved by L-BFGS-B."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy

from stacking.learners.base import LabelledData
from stacking.learners.convergence import report_non_convergence
from stacking.learners.linear.path import Solution
from stacking.scoring.objectives import Objective

# L-BFGS-B needs a gradient, so |r| is smoothed within this fraction of the labels' spread.
_SMOOTHING = 0.02
_ITERATION_LIMIT_STATUS = 1


def solve_absolute_path(
    x: Any,
    data: LabelledData,
    penalties: Sequence[float],
    *,
    tolerance: float,
    max_iterations: int,
    monotone_constraints: np.ndarray | None = None,
) -> Iterator[Solution]:
    """Yield the intercept and the coefficients of `x` for each penalty.

    `x` is a dense or sparse matrix, and `data` supplies its labels, weights and offset. Penalties
    are relative to the mean loss, in units of the labels' median absolute deviation.
    """
    y = data.y if data.x.offset is None else data.y - data.x.offset
    median = float(Objective("absolute").compute_best_constant(y, data.weight))
    deviations = np.abs(y - median)
    scale = float(np.median(deviations[deviations > 0])) if deviations.any() else 1.0
    y = (y - median) / scale
    weight = data.weight / data.weight.sum()

    def compute_loss_and_gradient(solution: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        coefficients = solution[1:]
        predictions = solution[0] + (x @ coefficients.astype(x.dtype)).astype(np.float64)
        residuals = predictions - y
        losses = np.hypot(residuals, _SMOOTHING)
        slopes = weight * residuals / losses
        gradient = x.T @ slopes.astype(x.dtype) + penalty * coefficients
        # Subtracting |y| keeps an outlier from dominating the relative stopping criterion.
        loss = weight @ (losses - np.abs(y)) + penalty / 2 * coefficients @ coefficients
        return float(loss), np.r_[slopes.sum(), gradient]

    bounds = None
    if monotone_constraints is not None and monotone_constraints.any():
        signs = np.r_[0, monotone_constraints]
        bounds = scipy.optimize.Bounds(
            np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
        )
    solution = np.zeros(1 + x.shape[1])
    for penalty in penalties:
        result = scipy.optimize.minimize(
            compute_loss_and_gradient,
            solution,
            args=(penalty,),
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            options={"maxiter": max_iterations, "ftol": tolerance},
        )
        if result.status == _ITERATION_LIMIT_STATUS:
            report_non_convergence(f"L-BFGS-B reached its limit of {max_iterations} iterations")
        solution = result.x
        yield median + scale * solution[0], scale * solution[1:]
