"""Penalised linear models and GLMs, solved by glum or by scikit-learn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from stacking.core.errors import StackingError
from stacking.learners.base import (
    Capabilities,
    FitContext,
    get_monotone_constraints,
    sample_training_rows,
)
from stacking.learners.design_matrix import DesignMatrixEncoder
from stacking.learners.linear.absolute_solver import solve_absolute_path
from stacking.learners.linear.glum_solver import GlumProblem
from stacking.learners.linear.model import LinearModel, fit_linear_model
from stacking.learners.linear.parameters import check_solver_parameters
from stacking.learners.linear.path import (
    Solution,
    accept_approximate_solutions,
    get_max_iterations,
    get_step_index,
)
from stacking.learners.linear.ridge_solver import MIN_PENALTY, solve_ridge_path
from stacking.learners.validation import check_positive_integer, run_trial_fit
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

# Relative to the mean loss, on standardised columns: from nearly constant to nearly unpenalised.
_PENALTIES = tuple(10 ** -(step / 2) for step in range(-1, 11))
# A path gains little from more rows, except under a log link, where non-zero labels may be rare.
_MAX_PATH_ROW_COUNT = 30_000
_MAX_DENSE_ONE_HOT_COUNT = 300


@storable
@dataclass(frozen=True)
class Linear:
    """A linear model on the stage's link scale: least squares, logistic regression or a GLM.

    Under the absolute loss it is a median regression, which takes no `l1_ratio` or `parameters`.

    Parameters
    ----------
    penalty
        The regularisation strength relative to the mean loss, on standardised columns. With None,
        early stopping selects it from a path. With 0, the model is unpenalised.
    l1_ratio
        The elastic-net mixing parameter, from 0 (ridge) to 1 (lasso).
    knots
        The number of linear spline segments per numeric column, with knots at quantiles. Two or
        more give an additive model. Any positive number also clips outliers.
    parameters
        Keyword arguments for glum's `GeneralizedLinearRegressor`, or in a multiclass stage, for
        scikit-learn's `LogisticRegression`. They control the solver, as `max_iter` does. `family`
        and `link` need the stage's link, and those that describe columns or penalties are rejected.
    """

    penalty: float | None = None
    l1_ratio: float = 0.0
    knots: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)
    name = "linear"
    capabilities = Capabilities(is_cheap=True)

    @property
    def watches(self) -> bool:
        return self.penalty is None

    @property
    def size(self) -> int:
        return len(_PENALTIES) // 2 + 1 if self.watches else 1

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        if self.penalty is not None and self.penalty < 0:
            raise StackingError(
                f"Linear(penalty={self.penalty!r}) is negative. Use 0 or more, or None."
            )
        if not 0 <= self.l1_ratio <= 1:
            raise StackingError(
                f"Linear(l1_ratio={self.l1_ratio!r}) is out of range. Use a value from 0 to 1."
            )
        if self.knots != 0:
            check_positive_integer(self, "knots", self.knots)
        if objective.kind == "absolute" and (self.l1_ratio or self.parameters):
            raise StackingError(
                "Linear does not support `l1_ratio` or `parameters` with objective='absolute'. "
                "Remove them, or use objective='regression'."
            )
        if self.parameters:
            check_solver_parameters(self.parameters, objective)
            run_trial_fit(self, objective, x, f"Linear(parameters={self.parameters!r})")

    def fit(self, training: FitContext) -> LinearModel:
        if self.watches and not training.objective.has_log_link:
            training = replace(training, data=sample_training_rows(training, _MAX_PATH_ROW_COUNT))
        design = DesignMatrixEncoder.fit(
            training.data, segment_count=self.knots, drop_reference_level=self.penalty == 0
        )
        penalties = self._get_penalties(training)
        if training.objective.kind == "absolute":
            solutions = self._solve_absolute_loss(training, design, penalties)
        elif self._is_solved_by_sklearn(training):
            solutions = self._solve_with_sklearn(training, design, penalties)
        else:
            solutions = self._solve_with_glum(training, design, penalties)
        if training.watch and not self.parameters:
            solutions = accept_approximate_solutions(solutions)
        return fit_linear_model(
            solutions,
            design=design,
            objective=training.objective,
            monitor=training.watch,
            patience=2,
        )

    def _get_penalties(self, training: FitContext) -> Sequence[float]:
        if training.watch:
            return _PENALTIES
        if self.penalty is None:
            return [_PENALTIES[get_step_index(training.size, len(_PENALTIES))]]
        return [self.penalty]

    def _get_overrides(self, training: FitContext) -> dict[str, Any]:
        seed = self.parameters.get("random_state")
        if isinstance(seed, int):
            return self.parameters | {"random_state": training.derive_seed(seed)}
        return self.parameters

    def _is_solved_by_sklearn(self, training: FitContext) -> bool:
        if training.objective.kind == "multiclass":  # glum has no multinomial family
            return True
        x = training.data.x
        if self.parameters or self.l1_ratio:
            return False
        if x.offset is not None or any(get_monotone_constraints(x)):
            return False
        # scikit-learn in single precision is several times as fast, which matters for a path.
        return self.watches

    def _solve_with_glum(
        self, training: FitContext, design: DesignMatrixEncoder, penalties: Sequence[float]
    ) -> Iterator[Solution]:
        # Not every family is equivariant under scaling: the negative binomial is not.
        scales_labels = "family" not in self.parameters or training.objective.has_identity_link
        problem = GlumProblem.from_training(training, design, scales_labels=scales_labels)
        defaults = {"gradient_tol": 1e-4 if self.penalty is None else 1e-8}
        parameters = {"random_state": training.seed} | defaults | self._get_overrides(training)
        regressor = problem.build_regressor(l1_ratio=self.l1_ratio, **parameters)
        for penalty in penalties:
            yield problem.fit_regressor(regressor, alpha=max(penalty, MIN_PENALTY))

    def _solve_with_sklearn(
        self, training: FitContext, design: DesignMatrixEncoder, penalties: Sequence[float]
    ) -> Iterator[Solution]:
        defaults: dict[str, Any] = {"random_state": training.seed}
        if self.l1_ratio:
            defaults |= {"solver": "saga", "l1_ratio": self.l1_ratio}
        return solve_ridge_path(
            _build_design_matrix(training.data.x, design),
            training.data,
            training.objective,
            penalties,
            max_iterations=get_max_iterations(training),
            logistic_parameters=defaults | self._get_overrides(training),
        )

    def _solve_absolute_loss(
        self, training: FitContext, design: DesignMatrixEncoder, penalties: Sequence[float]
    ) -> Iterator[Solution]:
        x = training.data.x
        return solve_absolute_path(
            _build_design_matrix(x, design),
            training.data,
            penalties,
            tolerance=1e-6 if self.penalty is None else 1e-9,
            max_iterations=get_max_iterations(training),
            monotone_constraints=design.get_monotone_constraints(x.columns),
        )


def _build_design_matrix(x: FeatureMatrix, design: DesignMatrixEncoder) -> Any:
    """Return a single-precision matrix, which is sparse if it has many one-hot columns."""
    numeric = design.transform_numeric(x, np.float32)
    one_hot = design.transform_categorical(x).astype(np.float32)
    if one_hot.shape[1] > _MAX_DENSE_ONE_HOT_COUNT:
        return scipy.sparse.hstack([numeric, one_hot], "csr")
    return np.hstack([numeric, one_hot.toarray()])
