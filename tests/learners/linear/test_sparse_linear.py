import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from stacking import SparseLinear, Stack, StackingError, Stage
from stacking.learners.base import FitContext, LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import describe_columns, to_matrix
from stacking.tables.sparse import to_sparse_column
from synthetic_data import make_reviews


def make_data(rng, compute_labels):
    """Return sparse rows of unit norm, and data whose labels depend on their linear score."""
    rows = normalize(sparse.random_array((300, 20), density=0.5, rng=rng, format="csr"))
    scores = rows @ rng.normal(size=20)
    table = to_sparse_column("x", rows).to_frame()
    x = to_matrix(table, describe_columns(table))
    y = compute_labels(scores - scores.mean()).astype(float)
    return rows, LabelledData(x, y, np.ones(300), np.arange(300))


def test_sparse_linear_matches_logistic_regression(rng):
    rows, data = make_data(rng, lambda scores: scores > 0)
    model = SparseLinear(0.5).fit(FitContext(data, Objective("binary", ("0", "1")), 1))
    expected = LogisticRegression(alpha=0.5, tol=1e-8).fit(rows, data.y).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(model.predict(data.x, 1), expected, atol=0.005)


@pytest.mark.parametrize("name", ["regression", "absolute", "poisson", "gamma", "tweedie"])
def test_sparse_linear_recovers_noiseless_labels(name, rng):
    objective = Objective.from_name(name)
    _, data = make_data(rng, lambda scores: objective.apply_inverse_link(scores + 5))
    model = SparseLinear(0.001).fit(FitContext(data, objective, 1))
    np.testing.assert_allclose(model.predict(data.x, 1), data.y, rtol=0.02)


def test_sparse_linear_separates_three_classes(rng):
    _, data = make_data(rng, lambda scores: np.digitize(scores, [-0.3, 0.3]))
    model = SparseLinear(0.01).fit(FitContext(data, Objective("multiclass", ("a", "b", "c")), 1))
    assert np.mean(model.predict(data.x, 1).argmax(axis=1) == data.y) > 0.9


def test_sparse_linear_requires_sparse_column(rng):
    with pytest.raises(StackingError, match="Add Text"):
        Stack([Stage("s", "y", [SparseLinear()])], ["y"]).fit(make_reviews(rng, 30))
