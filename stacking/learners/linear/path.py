"""The loop that all penalty paths share: solve, validate, and stop early."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from stacking.learners.base import EarlyStoppingMonitor, FitContext
from stacking.learners.convergence import record_convergence_warnings

# The intercept and the coefficients for one penalty. Multiclass ones have a last axis of classes.
type Solution = tuple[float | np.ndarray, np.ndarray]

# A step of a path starts from the previous solution, and a single penalty starts from zero.
_MAX_WARM_START_ITERATIONS = 200
_MAX_COLD_START_ITERATIONS = 2000


def get_max_iterations(training: FitContext) -> int:
    """Return the iteration limit of a first-order solver, for each penalty."""
    return _MAX_WARM_START_ITERATIONS if training.watch else _MAX_COLD_START_ITERATIONS


def accept_approximate_solutions(solutions: Iterator[Solution]) -> Iterator[Solution]:
    """Yield `solutions` without reporting those that reached the iteration limit.

    Use it where validation rows score each step as it is. Such a path only selects the penalty and
    the blend weight, and the outer fit solves for that penalty again.
    """
    while True:
        with record_convergence_warnings():
            solution = next(solutions, None)
        if solution is None:
            return
        yield solution


def fit_penalty_path(
    solutions: Iterable[Solution],
    *,
    monitor: EarlyStoppingMonitor | None,
    compute_validation_losses: Callable[[np.ndarray, np.ndarray], list[float]],
    patience: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Consume `solutions` until `monitor` stops, and return their intercepts and coefficients.

    `solutions` is lazy and ordered by decreasing penalty. The results have one row per step.
    `compute_validation_losses(intercept, coefficients)` returns the loss on each of `monitor.sets`.
    """
    intercepts: list[np.ndarray] = []
    coefficients = []
    empty_step_count = 0
    for step_intercept, step_coefficients in solutions:
        # A lasso path starts with equal, all-zero solutions, which must not exhaust the patience.
        if empty_step_count == len(intercepts) and not step_coefficients.any():
            empty_step_count += 1
        intercepts.append(np.asarray(step_intercept))
        # Rounding in BLAS depends on the memory order, which must match that of the result.
        coefficients.append(np.ascontiguousarray(step_coefficients))
        if monitor is None:
            continue
        losses = compute_validation_losses(intercepts[-1], coefficients[-1])
        if not monitor.record(losses, patience + empty_step_count):
            break
    return np.array(intercepts), np.array(coefficients)


def get_step_index(size: int, step_count: int) -> int:
    """Return the index of step `size`, counted from 1, or of the last step of a shorter path."""
    return min(size, step_count) - 1
