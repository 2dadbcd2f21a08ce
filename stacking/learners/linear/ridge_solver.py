"""A path of ridge penalties, solved by scikit-learn in single precision."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stacking.learners.base import LabelledData
from stacking.learners.convergence import record_convergence_warnings, report_non_convergence
from stacking.learners.linear.path import Solution
from stacking.scoring.objectives import Objective

# A positive penalty keeps the problem solvable when columns are collinear.
MIN_PENALTY = 1e-12


def solve_ridge_path(
    x: Any,
    data: LabelledData,
    objective: Objective,
    penalties: Sequence[float],
    *,
    max_iterations: int,
    logistic_parameters: dict[str, Any] | None = None,
) -> Iterator[Solution]:
    """Yield the intercept and the coefficients of `x` for each penalty.

    `x` is a dense or sparse matrix, and `data` supplies its labels and weights. Penalties are
    relative to the mean loss. `logistic_parameters` apply to classification only.
    """
    label_shift = data.y.mean() if objective.has_identity_link else 0.0
    label_scale = 1.0
    if objective.has_identity_link:
        label_scale = data.y.std() or 1.0
    elif objective.has_log_link:
        label_scale = data.y.mean()
    y = ((data.y - label_shift) / label_scale).astype(np.float32)
    weight = data.weight.astype(np.float32)
    estimator = _build_estimator(objective, max_iterations, logistic_parameters or {})
    # TweedieRegressor penalises the mean loss, and the other two the total loss.
    penalty_scale = 1 if objective.has_log_link else len(data)
    for penalty in np.maximum(penalties, MIN_PENALTY).tolist():
        estimator.set_params(alpha=penalty * penalty_scale)
        with record_convergence_warnings() as messages:
            estimator.fit(x, y, sample_weight=weight)
        # In single precision, a line search also fails at the optimum, before the iteration limit.
        # A direct solver has no iterations, and warns only of rounding errors under a tiny penalty.
        iteration_count = 0 if estimator.n_iter_ is None else np.max(estimator.n_iter_)
        if messages and iteration_count >= estimator.max_iter:
            report_non_convergence(messages[-1])
        intercept = np.array(estimator.intercept_, float)
        coefficients = np.array(estimator.coef_.T, float)
        if objective.has_identity_link:
            yield label_shift + label_scale * intercept.item(), label_scale * coefficients.ravel()
        elif objective.kind != "multiclass":
            yield intercept.item() + np.log(label_scale), coefficients.ravel()
        elif len(intercept) == 1:  # with two classes, scikit-learn fits only the second
            yield np.r_[0, intercept], np.c_[np.zeros_like(coefficients), coefficients]
        else:
            yield intercept, coefficients


def _build_estimator(
    objective: Objective, max_iterations: int, logistic_parameters: dict[str, Any]
) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor

    solver_parameters: dict[str, Any] = {
        "max_iter": max_iterations,
        "tol": 2e-4,
        "warm_start": True,
    }
    if objective.is_classification:
        return LogisticRegression(**solver_parameters | logistic_parameters)
    if objective.has_log_link:
        return TweedieRegressor(power=objective.power, link="log", **solver_parameters)
    return Ridge(max_iter=max_iterations)
