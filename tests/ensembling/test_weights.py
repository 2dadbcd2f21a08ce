import numpy as np
import pytest

from stacking.ensembling.weights import fit_convex_weights, fit_greedy_weights, select_best_member
from stacking.scoring.objectives import Objective

REGRESSION = Objective("regression")


def test_convex_weights_recover_mixture(rng):
    members = list(rng.normal(size=(3, 200)))
    y = 0.7 * members[0] + 0.3 * members[1]
    weights = fit_convex_weights(members, y, np.ones(200), REGRESSION)
    assert weights == pytest.approx((0.7, 0.3, 0), abs=1e-3)


def test_convex_weights_match_weighted_class_frequencies():
    members = [np.tile(probabilities, (3, 1)) for probabilities in np.eye(3)]
    row_weights = np.array([5.0, 3.0, 2.0])
    weights = fit_convex_weights(members, np.arange(3), row_weights, Objective("multiclass"))
    assert weights == pytest.approx((0.5, 0.3, 0.2), abs=1e-2)


def test_convex_weights_are_equal_without_rows():
    empty = np.zeros(0)
    assert fit_convex_weights([empty, empty], empty, empty, REGRESSION) == (0.5, 0.5)


def test_select_best_member_uses_row_weights():
    members = [np.array([0.0, 1.0]), np.array([2.0, 0.0])]
    assert select_best_member(members, np.zeros(2), np.array([1, 9]), REGRESSION) == (0, 1)


def test_greedy_weights_recover_mixture(rng):
    members = list(rng.normal(size=(3, 200)))
    y = 0.75 * members[0] + 0.25 * members[1]
    weights = fit_greedy_weights(members, lambda blended: -np.abs(blended - y).mean())
    assert weights == pytest.approx((0.75, 0.25, 0))
