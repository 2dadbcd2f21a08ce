"""Solving a penalised GLM on cells with glum, under ordering constraints.

glum is imported inside functions, for the reasons that `glum_solver` gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import scipy

from stacking.learners.glm.block_matrix import to_block_matrix
from stacking.learners.glm.cells import Cells, WorkingResponse
from stacking.learners.glm.penalties import invert_information
from stacking.learners.glm.terms import NO_PARAMETER
from stacking.learners.linear.glum_solver import fit_glum_regressor, get_glum_family_parameters
from stacking.scoring.objectives import Objective

_GRADIENT_TOLERANCE = 1e-8
_MIN_COLUMN_COUNT = 2
# After this many rounds, active constraints are no longer released, which ensures termination.
_MAX_RELEASE_ROUND_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class GLMProblem:
    """The minimisation of deviance + βᵀ `penalty` β.

    The coefficients in `is_fixed` are 0. Each pair (i, j) of `constraints` requires β[i] ≤ β[j],
    and each of `tied_pairs` requires β[i] = β[j]. The index `NO_PARAMETER` stands for 0.
    """

    cells: Cells
    objective: Objective
    penalty: np.ndarray
    is_fixed: np.ndarray
    constraints: Sequence[tuple[int, int]] = ()
    tied_pairs: Sequence[tuple[int, int]] = ()

    def solve(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, and the index of the free parameter that each one equals.

        An active constraint ties two coefficients, so every fit by glum is unconstrained. Its own
        bounds use coordinate descent, which converges very slowly on correlated columns.
        """
        is_active = self._find_active_constraints(start)
        round_count = 0
        while True:
            parameter_indices = self._tie_parameters(is_active)
            start = self._solve_unconstrained(build_tie_matrix(parameter_indices), start)
            round_count += 1
            next_active = self._find_active_constraints(start)
            if round_count > _MAX_RELEASE_ROUND_COUNT:
                next_active = is_active
            if (next_active == is_active).all():
                next_active = is_active | (self._constraint_matrix @ start < 0)
            if (next_active == is_active).all():
                return start, parameter_indices
            is_active = next_active

    @property
    def _constraint_matrix(self) -> np.ndarray:
        """The matrix A of the constraints Aβ ≥ 0."""
        rows = np.eye(len(self.is_fixed) + 1, len(self.is_fixed))
        lesser_indices, greater_indices = np.array(self.constraints, np.intp).reshape(-1, 2).T
        return rows[greater_indices] - rows[lesser_indices]

    def _find_active_constraints(self, coefficients: np.ndarray) -> np.ndarray:
        """Return a mask of the constraints that bind in the quadratic model at `coefficients`."""
        if not self.constraints:
            return np.zeros(0, dtype=bool)
        cells = self.cells
        is_free = ~self.is_fixed
        margins = cells.compute_margins(coefficients)
        working = WorkingResponse.from_margins(self.objective, cells, margins)
        information = cells.compute_gram_matrix(working.weight)
        moments = information @ coefficients + cells.design.T @ (working.weight * working.residual)
        inverse = invert_information((information + self.penalty)[np.ix_(is_free, is_free)])
        # The dual of this quadratic programme is a non-negative least-squares problem.
        root = scipy.linalg.cholesky((inverse + inverse.T) / 2)
        normals = root @ self._constraint_matrix[:, is_free].T
        multipliers, _ = scipy.optimize.nnls(
            normals, -root @ moments[is_free], maxiter=100 * normals.shape[1]
        )
        return multipliers > 0

    def _tie_parameters(self, is_active: np.ndarray) -> np.ndarray:
        """Return each coefficient's free parameter, or `NO_PARAMETER` if it is tied to 0."""
        node_count = len(self.is_fixed) + 1  # the last node stands for 0
        fixed_pairs = [(int(index), NO_PARAMETER) for index in np.flatnonzero(self.is_fixed)]
        adjacency = np.zeros((node_count, node_count), dtype=bool)
        for first, second in [
            *compress(self.constraints, is_active),
            *self.tied_pairs,
            *fixed_pairs,
        ]:
            adjacency[first, second] = True
        _, components = scipy.sparse.csgraph.connected_components(adjacency, directed=False)
        is_free = components[:-1] != components[-1]
        parameter_indices = np.full(node_count - 1, NO_PARAMETER)
        parameter_indices[is_free] = np.unique(components[:-1][is_free], return_inverse=True)[1]
        return parameter_indices

    def _solve_unconstrained(self, ties: scipy.sparse.csc_array, start: np.ndarray) -> np.ndarray:
        """Return the best coefficients of the form `ties` × parameters."""
        from glum import GeneralizedLinearRegressor

        cells = self.cells
        objective = self.objective
        # glum adds the intercept, which is never tied. Its warm start needs two other columns, so
        # missing ones are supplied as penalised columns of zeros.
        padding = max(0, _MIN_COLUMN_COUNT + 1 - ties.shape[1])
        zeros = scipy.sparse.csc_array((len(start), padding))
        slope_ties = scipy.sparse.hstack([ties[:, 1:], zeros], "csc")
        penalty = slope_ties.T @ self.penalty @ slope_ties / cells.weight.sum()
        penalty += np.diag(slope_ties.sum(axis=0) == 0)
        parameters = np.pad(ties.T @ start / ties.sum(axis=0), (0, padding))
        # The labels are scaled, so that one tolerance suits every target.
        y = cells.y
        offset = cells.offset
        coefficient_scale = 1.0
        if objective.has_log_link:
            label_scale = np.average(y, weights=cells.weight)
            y = y / label_scale
            offset = offset - np.log(label_scale)
            penalty /= label_scale ** (2 - objective.power)
        elif objective.has_identity_link:
            coefficient_scale = float(np.abs(y - offset).max()) or 1.0
            y = (y - offset) / coefficient_scale
            offset = np.zeros_like(offset)
        regressor = GeneralizedLinearRegressor(
            **get_glum_family_parameters(objective),
            solver="irls-ls",
            alpha=1.0,
            P2=penalty,
            start_params=parameters / coefficient_scale,
            gradient_tol=_GRADIENT_TOLERANCE,
            check_input=False,  # it takes the rounding error of a singular `P2` for an error
        )
        x = to_block_matrix(cells.design @ slope_ties)
        with np.errstate(all="ignore"):  # a step that overflows is rejected by the line search
            fit_glum_regressor(regressor, x, y, weight=cells.weight, offset=offset)
        coefficients = slope_ties @ regressor.coef_
        coefficients[0] = regressor.intercept_
        return coefficients * coefficient_scale


def build_tie_matrix(parameter_indices: np.ndarray) -> scipy.sparse.csc_array:
    """Return the matrix that maps free parameters to coefficients."""
    rows = np.flatnonzero(parameter_indices != NO_PARAMETER)
    shape = (len(parameter_indices), parameter_indices.max() + 1)
    return scipy.sparse.csc_array((np.ones(len(rows)), (rows, parameter_indices[rows])), shape)
