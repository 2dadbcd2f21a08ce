"""A ridge-penalised linear model that reads sparse columns, such as the TF-IDF of a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from stacking.core.errors import StackingError
from stacking.learners.base import FitContext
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
from stacking.learners.sparse_design import compute_sparse_scales, scale_columns
from stacking.learners.validation import check_positive_number
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

# Relative to the total loss, on rows of unit mean squared norm.
_PENALTIES = tuple(10 ** (1 - step / 3) for step in range(11))
# The solvers stop at an absolute gradient, which on rows of unit norm is reached far too early.
_SOLVER_SCALE = 5.0
# These give standardised numbers and one-hot columns about the magnitude of a frequent term.
_NUMERIC_SCALE = 0.1
_ONE_HOT_SCALE = 0.3


@storable
@dataclass(frozen=True, kw_only=True, eq=False)
class SparseDesign:
    """An encoder of the sparse columns, followed by the dense columns at `dense_indices`."""

    sparse_scales: dict[str, np.ndarray]
    dense_indices: tuple[int, ...]
    dense_encoder: DesignMatrixEncoder

    @classmethod
    def fit(cls, training: FitContext) -> SparseDesign:
        x = training.data.x
        # What is derived from the same input as a sparse column adds nothing to it.
        covered_names = set(x.sparse_blocks)
        for column in x.columns:
            if column.sparse_width:
                covered_names.update(column.sources)
        covered_names |= {
            column.name for column in x.columns if covered_names.intersection(column.sources)
        }
        dense_indices = tuple(
            index
            for index, column in enumerate(x.columns)
            if covered_names.isdisjoint([column.name, *column.sources])
            and not column.monotone_constraint
        )
        dense_data = replace(training.data, x=x.take_columns(dense_indices))
        return cls(
            sparse_scales={
                name: compute_sparse_scales(block.to_csr())
                for name, block in x.sparse_blocks.items()
            },
            dense_indices=dense_indices,
            dense_encoder=DesignMatrixEncoder.fit(dense_data, segment_count=1),
        )

    def transform(self, x: FeatureMatrix) -> scipy.sparse.csr_array:
        dense_x = x.take_columns(self.dense_indices)
        blocks = [
            scale_columns(x.sparse_blocks[name].to_csr(), scales)
            for name, scales in self.sparse_scales.items()
        ]
        numeric = self.dense_encoder.transform_numeric(dense_x) * _NUMERIC_SCALE
        one_hot = self.dense_encoder.transform_categorical(dense_x) * _ONE_HOT_SCALE
        blocks += [scipy.sparse.csr_array(numeric), scipy.sparse.csr_array(one_hot)]
        matrix = scipy.sparse.hstack(
            [block.astype(np.float32, copy=False) for block in blocks], "csr"
        )
        matrix.data *= _SOLVER_SCALE
        return matrix

    def get_source_indices(self, x: FeatureMatrix) -> np.ndarray:
        """Return the index in `x` of the column behind each output of `transform`."""
        indices_by_name = {name: index for index, name in enumerate(x.names)}
        source_indices = []
        for name, scales in self.sparse_scales.items():
            source_indices += [indices_by_name[name]] * len(scales)
        terms = self.dense_encoder.describe_terms(x.take_columns(self.dense_indices).columns)
        source_indices += [indices_by_name[column.name] for column, _ in terms]
        return np.array(source_indices)


@storable
@dataclass(frozen=True, kw_only=True, eq=False)
class SparseLinearModel:
    """A linear model whose `intercepts` and `coefficients` have one row per step of the path."""

    design: SparseDesign
    intercepts: np.ndarray
    coefficients: np.ndarray
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        step = get_step_index(size, len(self.intercepts))
        effects = self.design.transform(x) @ self.coefficients[step]
        return self.objective.apply_inverse_link(effects.astype(np.float64) + self.intercepts[step])

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the squared mean absolute deviation of each column's effect from its median."""
        coefficients = self.coefficients[get_step_index(size, len(self.intercepts))]
        matrix = self.design.transform(x).tocsc()
        source_indices = self.design.get_source_indices(x)
        importance = np.zeros(len(x.columns))
        for index in np.unique(source_indices):
            term_mask = source_indices == index
            effect = matrix[:, term_mask] @ coefficients[term_mask]
            importance[index] = np.abs(effect - np.median(effect, axis=0)).mean() ** 2
        return importance


@storable
@dataclass(frozen=True)
class SparseLinear:
    """A ridge-penalised linear model or GLM on the sparse columns of `Text` features.

    It also reads the other inputs, except monotone ones and those that are derived from a text.
    It does not support an offset.

    Parameters
    ----------
    penalty
        The regularisation strength relative to the total loss, with each sparse column scaled to a
        mean squared norm of 1. With None, early stopping selects it from a path.
    """

    penalty: float | None = None
    name = "sparse_linear"

    @property
    def watches(self) -> bool:
        return self.penalty is None

    @property
    def size(self) -> int:
        return len(_PENALTIES) // 2 if self.watches else 1

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        if self.penalty is not None:
            check_positive_number(self, "penalty", self.penalty)
        if not x.sparse_blocks:
            raise StackingError(
                "SparseLinear needs a sparse column, and its stage has none. Add Text(COLUMN) to "
                "the stack's `features`, or use Linear."
            )
        if x.offset is not None:
            raise StackingError("SparseLinear does not support a stage's `offset`. Use Linear.")

    def fit(self, training: FitContext) -> SparseLinearModel:
        objective = training.objective
        design = SparseDesign.fit(training)
        solutions = self._solve_path(training, design.transform(training.data.x))
        if training.watch:
            solutions = accept_approximate_solutions(solutions)
        validation_sets = [(data, design.transform(data.x)) for data in training.validation_sets]

        def compute_losses(intercept: np.ndarray, coefficients: np.ndarray) -> list[float]:
            training.check_deadline()
            return [
                data.compute_mean_loss(
                    objective, objective.apply_inverse_link(matrix @ coefficients + intercept)
                )
                for data, matrix in validation_sets
            ]

        intercepts, coefficients = fit_penalty_path(
            solutions, monitor=training.watch, compute_validation_losses=compute_losses, patience=1
        )
        return SparseLinearModel(
            design=design,
            intercepts=intercepts,
            coefficients=coefficients.astype(np.float32),
            objective=objective,
        )

    def _get_penalties(self, training: FitContext) -> Sequence[float]:
        if self.penalty is not None:
            return [self.penalty]
        if training.watch:
            return _PENALTIES
        return [_PENALTIES[get_step_index(training.size, len(_PENALTIES))]]

    def _solve_path(
        self, training: FitContext, matrix: scipy.sparse.csr_array
    ) -> Iterator[Solution]:
        data = training.data
        penalties = [
            penalty * _SOLVER_SCALE**2 / len(data) for penalty in self._get_penalties(training)
        ]
        max_iterations = get_max_iterations(training)
        if training.objective.kind == "absolute":
            return solve_absolute_path(
                matrix, data, penalties, tolerance=1e-5, max_iterations=max_iterations
            )
        return solve_ridge_path(
            matrix, data, training.objective, penalties, max_iterations=max_iterations
        )
