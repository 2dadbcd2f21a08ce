"""Penalised GLMs, solved by glum.

glum and tabmat are imported inside functions, because they are slow to import. They load
their own OpenMP runtime, which a thread limit that was set before the import does not cover. Its
parallel sums are not reproducible, so the methods that compute them set the limit again.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.core.threads import limit_native_threads
from stacking.learners.base import FitContext
from stacking.learners.convergence import record_convergence_warnings, report_non_convergence
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.scoring.objectives import Objective


@dataclass(frozen=True, kw_only=True)
class GlumProblem:
    """Training data in glum's format.

    `label_shift` is subtracted from the labels and they are divided by `label_scale`, so that one
    penalty path and one tolerance suit targets of any location and scale.
    """

    x: Any  # a tabmat matrix
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray | None
    label_shift: float
    label_scale: float
    monotone_constraints: np.ndarray  # one per column of `x`
    objective: Objective

    @classmethod
    def from_training(
        cls, training: FitContext, design: DesignMatrixEncoder, *, scales_labels: bool = True
    ) -> GlumProblem:
        import tabmat

        data = training.data
        objective = training.objective
        blocks = [
            tabmat.DenseMatrix(design.transform_numeric(data.x)),
            tabmat.SparseMatrix(design.transform_categorical(data.x)),
        ]
        label_scale = _compute_label_scale(data.y, objective) if scales_labels else 1.0
        y = data.y
        offset = data.x.offset
        label_shift = 0.0
        if objective.has_identity_link:
            if offset is not None:
                y = y - offset
                offset = None
            label_shift = float(y.mean())
        elif offset is not None:
            offset = offset - np.log(label_scale)
        return cls(
            x=tabmat.SplitMatrix([block for block in blocks if block.shape[1]]),
            y=(y - label_shift) / label_scale,
            weight=data.weight,
            offset=offset,
            label_shift=label_shift,
            label_scale=label_scale,
            monotone_constraints=design.get_monotone_constraints(data.x.columns),
            objective=objective,
        )

    def build_regressor(self, **overrides: Any) -> Any:
        """Return an unfitted glum regressor with this problem's family, link and bounds."""
        from glum import GeneralizedLinearRegressor

        # glum's warm start fails on a single column.
        parameters: dict[str, Any] = {"warm_start": self.x.shape[1] > 1}
        parameters |= get_glum_family_parameters(self.objective)
        if self.monotone_constraints.any():
            parameters["lower_bounds"] = np.where(self.monotone_constraints > 0, 0, -np.inf)
            parameters["upper_bounds"] = np.where(self.monotone_constraints < 0, 0, np.inf)
        return GeneralizedLinearRegressor(**parameters | overrides)

    def fit_regressor(self, regressor: Any, **parameters: Any) -> tuple[float, np.ndarray]:
        """Refit with `parameters`, and return the solution on the original label scale."""
        regressor.set_params(**parameters)
        fit_glum_regressor(regressor, self.x, self.y, weight=self.weight, offset=self.offset)
        if self.objective.has_identity_link:
            intercept = self.label_shift + regressor.intercept_ * self.label_scale
            return intercept, regressor.coef_ * self.label_scale
        intercept = regressor.intercept_
        if self.offset is None:  # otherwise the scaled offset has absorbed the scale
            intercept = intercept + np.log(self.label_scale)
        return intercept, regressor.coef_.copy()

    def compute_covariance(self) -> np.ndarray:
        """Return the weighted covariance matrix of the columns of `x`."""
        normalised_weight = self.weight / self.weight.sum()
        with limit_native_threads():
            mean = self.x.transpose_matvec(normalised_weight)
            second_moments = np.asarray(self.x.sandwich(normalised_weight))
        return second_moments - np.outer(mean, mean)


def fit_glum_regressor(
    regressor: Any, x: Any, y: np.ndarray, *, weight: np.ndarray, offset: np.ndarray | None
) -> None:
    """Fit `regressor` on one thread, and report it if the solver does not converge."""
    with limit_native_threads(), record_convergence_warnings() as messages:
        regressor.fit(x, y, sample_weight=weight, offset=offset)
    for message in messages:
        # glum continues after a failed line search, and warns again unless it then converges.
        if not message.startswith("Line search failed"):
            report_non_convergence(message)


def get_glum_family_parameters(objective: Objective) -> dict[str, Any]:
    """Return glum's `family` for `objective`, and its `link` unless the family implies it."""
    from glum import TweedieDistribution

    if objective.is_classification:
        return {"family": "binomial"}
    if objective.has_log_link:
        return {"family": TweedieDistribution(objective.power), "link": "log"}
    return {"family": "normal"}


def _compute_label_scale(y: np.ndarray, objective: Objective) -> float:
    if objective.is_classification:
        return 1.0
    return y.mean() if objective.has_log_link else y.std()
