"""Class probabilities from a regression on the class indicators."""

import numpy as np
import scipy

from stacking.learners.base import LabelledData
from stacking.scoring.link_functions import compute_softmax
from stacking.scoring.objectives import Objective

# Estimates are rectified smoothly within about this distance of 0, before their logarithm.
_RECTIFIER_WIDTH = 0.03
_MIN_ESTIMATE = 1e-4
_SLOPE_BOUNDS = [(0, 20), (0.05, 5)]


def compute_probabilities(
    estimates: np.ndarray, parameters: np.ndarray, objective: Objective
) -> np.ndarray:
    """Return the softmax of a linear function of `estimates` and of their logarithms.

    `parameters` holds the two slopes, and then an intercept per class.
    """
    if objective.kind == "binary":
        estimates = np.c_[1 - estimates, estimates]
    rectified = _RECTIFIER_WIDTH * np.logaddexp(0, estimates / _RECTIFIER_WIDTH) + _MIN_ESTIMATE
    margins = parameters[0] * estimates + parameters[1] * np.log(rectified) + parameters[2:]
    probabilities = compute_softmax(margins)
    return probabilities[:, 1] if objective.kind == "binary" else probabilities


def fit_probability_parameters(
    estimates: np.ndarray, data: LabelledData, objective: Objective
) -> np.ndarray:
    """Return the `parameters` with the lowest log loss, given leave-one-out `estimates`.

    They are shrunk towards those that leave an estimate unchanged.
    """
    class_count = max(2, estimates.shape[1])
    # One intercept per class would be slow to fit by finite differences, and would overfit.
    has_intercepts = class_count <= 10

    def expand_parameters(values: np.ndarray) -> np.ndarray:
        return values if has_intercepts else np.r_[values, np.zeros(class_count)]

    def compute_penalised_loss(values: np.ndarray) -> float:
        probabilities = compute_probabilities(estimates, expand_parameters(values), objective)
        penalty = 0.1 * values[0] ** 2 + values[2:] @ values[2:]
        return data.compute_mean_loss(objective, probabilities) + penalty / len(data)

    intercept_count = class_count if has_intercepts else 0
    solution = scipy.optimize.minimize(
        compute_penalised_loss,
        np.r_[0, 1, np.zeros(intercept_count)],
        bounds=_SLOPE_BOUNDS + [(None, None)] * intercept_count,
    )
    return expand_parameters(solution.x)
