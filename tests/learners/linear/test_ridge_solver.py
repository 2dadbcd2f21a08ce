import numpy as np

from stacking.learners.base import LabelledData
from stacking.learners.linear.ridge_solver import solve_ridge_path
from stacking.scoring.objectives import Objective


def test_solve_ridge_path_fits_collinear_columns_without_a_warning(rng):
    column = rng.normal(size=1000)
    x = np.float32(np.column_stack([column] * 30) + 1e-4 * rng.normal(size=(1000, 30)))
    data = LabelledData(None, 2 * column, np.ones(1000), np.arange(1000))
    solutions = solve_ridge_path(x, data, Objective("regression"), [3e-6], max_iterations=100)
    ((intercept, coefficients),) = solutions
    np.testing.assert_allclose(x @ coefficients + intercept, data.y, atol=0.01)
