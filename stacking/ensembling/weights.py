"""Blend weights, which are non-negative and sum to 1."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy

from stacking.scoring.objectives import Objective

# The loss is scaled to this value at equal weights, since the tolerance of SLSQP is absolute.
_INITIAL_SCALED_LOSS = 100
# Weights up to this value are rounding errors of the optimiser, and are set to 0.
_WEIGHT_TOLERANCE = 1e-4


def fit_convex_weights(
    member_predictions: Sequence[np.ndarray],
    y: np.ndarray,
    weight: np.ndarray,
    objective: Objective,
) -> tuple[float, ...]:
    """Return the member weights that minimise the loss of `objective`, given each row's `weight`.

    The weights are equal if there are no rows, or if the optimiser does not improve on that.
    """
    member_count = len(member_predictions)
    equal_weights = np.full(member_count, 1 / member_count)
    if not len(y):
        return tuple(equal_weights.tolist())
    if objective.kind == "multiclass":
        # Log loss depends only on the probability of the true class.
        true_class_index = (np.arange(len(y)), y.astype(np.int64))
        member_predictions = [prediction[true_class_index] for prediction in member_predictions]
        y = np.ones(len(y))
        objective = Objective("binary")
    prediction_matrix = np.column_stack(member_predictions)

    def compute_blend_loss(member_weights: np.ndarray) -> float:
        blended = prediction_matrix @ (member_weights / member_weights.sum())
        return float(np.average(objective.compute_loss(y, blended), weights=weight))

    loss_scale = compute_blend_loss(equal_weights) / _INITIAL_SCALED_LOSS or 1.0
    result = scipy.optimize.minimize(
        lambda member_weights: compute_blend_loss(member_weights) / loss_scale,
        equal_weights,
        method="SLSQP",
        bounds=[(0, 1)] * member_count,
        constraints={"type": "eq", "fun": lambda member_weights: member_weights.sum() - 1},
        options={"ftol": 1e-5},
    )
    best_weights = equal_weights
    if result.fun <= _INITIAL_SCALED_LOSS:
        best_weights = np.where(result.x > _WEIGHT_TOLERANCE, result.x, 0)
    return tuple((best_weights / best_weights.sum()).tolist())


def select_best_member(
    member_predictions: Sequence[np.ndarray],
    y: np.ndarray,
    weight: np.ndarray,
    objective: Objective,
) -> tuple[float, ...]:
    """Return weight 1 for the member with the lowest loss, and 0 for the others."""
    losses = [objective.compute_loss(y, prediction) @ weight for prediction in member_predictions]
    member_weights = np.zeros(len(member_predictions))
    member_weights[np.argmin(losses)] = 1.0
    return tuple(member_weights.tolist())


def fit_greedy_weights(
    member_predictions: Sequence[np.ndarray],
    compute_signed_score: Callable[[np.ndarray], float],
    iteration_count: int = 25,
) -> tuple[float, ...]:
    """Return the member weights of greedy forward selection with replacement.

    Each iteration adds the member that maximises `compute_signed_score` of the average, which
    need not be differentiable. The weights are those of the best iteration.
    """
    selection_counts = np.zeros(len(member_predictions))
    prediction_sum = np.zeros_like(member_predictions[0])
    iteration_scores = []
    iteration_weights = []
    for iteration in range(1, iteration_count + 1):
        signed_scores = [
            compute_signed_score((prediction_sum + prediction) / iteration)
            for prediction in member_predictions
        ]
        best_index = int(np.argmax(signed_scores))
        selection_counts[best_index] += 1
        prediction_sum = prediction_sum + member_predictions[best_index]
        iteration_scores.append(signed_scores[best_index])
        iteration_weights.append(selection_counts / iteration)
    return tuple(iteration_weights[np.argmax(iteration_scores)].tolist())
