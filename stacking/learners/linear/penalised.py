"""Lasso, ridge, elastic net and SCAD along a path of penalties."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import FitContext, compute_base_margins, compute_intercept
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.learners.linear.glum_solver import GlumProblem
from stacking.learners.linear.model import DesignBlocks, LinearModel, fit_linear_model
from stacking.learners.linear.path import Solution
from stacking.learners.validation import check_positive_integer, check_positive_number
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_SCAD_CONCAVITY = 3.7  # the parameter `a` of Fan and Li (2001), at their recommended value
_MAX_SCAD_ITERATIONS = 30
# No ridge penalty zeroes a coefficient, so a ridge path starts where glmnet's does: at this mix.
_MIN_L1_RATIO = 1e-3


@storable
@dataclass(frozen=True, kw_only=True)
class PenaltyPathModel:
    """A fitted penalty path.

    `selected_step` is the step, counted from 1, with the lowest of the information `criteria`.
    If it is None, the `size` argument selects the step.
    """

    path: LinearModel
    penalties: np.ndarray
    criteria: np.ndarray
    selected_step: int | None

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        return self.path.predict(x, self.selected_step or size)

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        return self.path.compute_importance(x, self.selected_step or size)


@storable
@dataclass(frozen=True)
class Penalised:
    """A GLM fitted along a path of lasso, ridge, elastic-net or SCAD penalties.

    The path starts at the smallest penalty that sets all coefficients to zero. Penalties apply to
    standardised columns. Multiclass targets and the absolute loss are not supported.

    Parameters
    ----------
    mix
        The elastic-net mixing parameter, from 0 (ridge) to 1 (lasso), like `Linear.l1_ratio`.
    scad
        Whether the SCAD penalty replaces the L1 penalty, leaving large coefficients unpenalised.
    choose
        How the penalty is selected: "aic", "bic", or "folds" for early stopping on inner folds.
    steps
        The number of penalties, which are evenly spaced on the log scale.
    smallest
        The ratio of the last penalty to the first.
    tolerance
        The convergence tolerance of the solver and of the SCAD iterations.
    """

    mix: float = 1.0
    scad: bool = False
    choose: Literal["aic", "bic", "folds"] = "folds"
    steps: int = 100
    smallest: float = 1e-4
    tolerance: float = 1e-5

    @property
    def name(self) -> str:
        if self.scad:
            return "scad"
        return {0.0: "ridge", 1.0: "lasso"}.get(self.mix, "elastic_net")

    @property
    def watches(self) -> bool:
        return self.choose == "folds"

    @property
    def size(self) -> int:
        return self.steps // 2 if self.watches else self.steps

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        if objective.kind in ("multiclass", "absolute"):
            raise StackingError(
                f"Penalised does not support objective={objective.kind!r}. Use Linear."
            )
        check_positive_integer(self, "steps", self.steps)
        check_positive_number(self, "smallest", self.smallest)
        check_positive_number(self, "tolerance", self.tolerance)
        if self.choose not in ("aic", "bic", "folds"):
            raise StackingError(
                f"Penalised(choose={self.choose!r}) is unknown. Use 'aic', 'bic' or 'folds'."
            )
        if not 0 <= self.mix <= 1:
            raise StackingError(
                f"Penalised(mix={self.mix!r}) is out of range. Use a value from 0 to 1."
            )

    def fit(self, training: FitContext) -> PenaltyPathModel:
        design = DesignMatrixEncoder.fit(training.data, drop_reference_level=True)
        problem = GlumProblem.from_training(training, design)
        covariance = problem.compute_covariance()
        column_scales = _compute_column_scales(covariance)
        penalties = self._compute_penalties(training, problem, column_scales)
        if self.watches and not training.watch:
            penalties = penalties[: max(1, training.size)]
        path = fit_linear_model(
            self._solve_path(problem, penalties, column_scales),
            design=design,
            objective=training.objective,
            monitor=training.watch if self.watches else None,
            patience=self.steps // 10 + 1,
        )
        penalties = penalties[: len(path.intercepts)]
        if self.watches:
            return PenaltyPathModel(
                path=path, penalties=penalties, criteria=np.zeros(0), selected_step=None
            )
        degrees_of_freedom = [
            self._compute_degrees_of_freedom(problem, covariance, penalty, coefficients)
            for penalty, coefficients in zip(penalties, path.coefficients, strict=True)
        ]
        criteria = self._compute_criteria(training, path, degrees_of_freedom)
        selected_step = 1 + int(np.argmin(criteria))
        return PenaltyPathModel(
            path=path, penalties=penalties, criteria=criteria, selected_step=selected_step
        )

    def _compute_penalties(
        self, training: FitContext, problem: GlumProblem, column_scales: np.ndarray
    ) -> np.ndarray:
        """Return the path, which starts at the largest gradient of the intercept-only model."""
        data = training.data
        objective = training.objective
        margins = compute_base_margins(data.x, compute_intercept(training))
        null_predictions = objective.apply_inverse_link(margins) / problem.label_scale
        residuals = data.y / problem.label_scale - null_predictions
        if objective.has_log_link:
            residuals = residuals * null_predictions ** (1 - objective.power)
        gradient = problem.x.transpose_matvec(residuals * data.weight / len(data)) / column_scales
        max_penalty = max(float(np.abs(gradient).max()), 1e-9) / max(self.mix, _MIN_L1_RATIO)
        return max_penalty * np.geomspace(1, self.smallest, self.steps)

    def _solve_path(
        self, problem: GlumProblem, penalties: np.ndarray, column_scales: np.ndarray
    ) -> Iterator[Solution]:
        regressor = problem.build_regressor(
            l1_ratio=self.mix, P2=column_scales**2, gradient_tol=self.tolerance
        )
        l1_weights = np.ones(len(column_scales))
        for penalty in penalties:
            # SCAD is solved by local linear approximation: a lasso that is iteratively reweighted.
            for _ in range(_MAX_SCAD_ITERATIONS):
                solution = problem.fit_regressor(
                    regressor, alpha=penalty, P1=column_scales * l1_weights
                )
                if not self.scad:
                    break
                previous_weights = l1_weights
                l1_weights = self._compute_scad_weights(regressor, penalty, column_scales)
                if np.abs(l1_weights - previous_weights).max() * penalty < self.tolerance:
                    break
            yield solution

    def _compute_scad_weights(
        self, regressor: Any, penalty: float, column_scales: np.ndarray
    ) -> np.ndarray:
        """Return the derivative of the SCAD penalty at each coefficient, relative to the lasso."""
        l1_penalty = penalty * max(self.mix, _MIN_L1_RATIO)
        relative_magnitudes = np.abs(regressor.coef_) * column_scales / l1_penalty
        return ((_SCAD_CONCAVITY - relative_magnitudes) / (_SCAD_CONCAVITY - 1)).clip(0, 1)

    def _compute_degrees_of_freedom(
        self, problem: GlumProblem, covariance: np.ndarray, penalty: float, coefficients: np.ndarray
    ) -> float:
        """Return the number of non-zero coefficients, reduced by the ridge shrinkage."""
        active_indices = np.flatnonzero(coefficients)
        if self.mix == 1 or len(active_indices) == 0:
            return float(len(active_indices))
        active_covariance = covariance[np.ix_(active_indices, active_indices)]
        scales = _compute_column_scales(active_covariance)
        eigenvalues = np.linalg.eigvalsh(active_covariance / np.outer(scales, scales))
        if problem.objective.is_classification:
            positive_rate = np.average(problem.y, weights=problem.weight)
            eigenvalues = positive_rate * (1 - positive_rate) * eigenvalues
        return float((eigenvalues / (eigenvalues + penalty * (1 - self.mix))).sum())

    def _compute_criteria(
        self, training: FitContext, path: LinearModel, degrees_of_freedom: list[float]
    ) -> np.ndarray:
        """Return the AIC or BIC of each step, up to a constant."""
        data = training.data
        objective = training.objective
        blocks = DesignBlocks.from_features(path.design, data.x)
        cost_per_parameter = 2 if self.choose == "aic" else np.log(len(data))
        criteria = []
        for step, parameter_count in enumerate(degrees_of_freedom):
            predictions = blocks.predict(objective, path.intercepts[step], path.coefficients[step])
            deviance = _compute_mean_deviance(
                data.compute_mean_loss(objective, predictions), objective
            )
            criteria.append(len(data) * deviance + parameter_count * cost_per_parameter)
        return np.array(criteria)


def _compute_column_scales(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(covariance.diagonal().clip(1e-12))


def _compute_mean_deviance(mean_loss: float, objective: Objective) -> float:
    """Return −2 times the mean log-likelihood, up to a constant."""
    if objective.kind == "binary":
        return 2 * mean_loss
    if objective.kind == "poisson":
        return mean_loss
    # The other families have a dispersion parameter, which is profiled out.
    return float(np.log(max(mean_loss, 1e-300)))
