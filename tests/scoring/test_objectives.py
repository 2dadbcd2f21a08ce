import numpy as np
import pytest

from stacking import StackingError
from stacking.scoring.objectives import OBJECTIVE_NAMES, Objective


@pytest.mark.parametrize("name", OBJECTIVE_NAMES)
def test_inverse_link_undoes_link(name, rng):
    objective = Objective.from_name(name)
    prediction = rng.dirichlet(np.ones(3), 10) if name == "multiclass" else rng.random(10)
    margin = objective.apply_link(prediction)
    assert objective.apply_inverse_link(margin) == pytest.approx(prediction)


@pytest.mark.parametrize("name", ["huber", "poisson:1.5", "tweedie:1", "tweedie:high"])
def test_from_name_rejects_invalid_name(name):
    with pytest.raises(StackingError, match=name):
        Objective.from_name(name)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("gamma", [-1, 0, 1], "2 zero or negative"),
        ("poisson", [-1, 0, 1], "1 negative"),
        ("regression", [np.inf, 0, 1], "infinite"),
    ],
)
def test_check_labels_rejects_values_outside_domain(name, labels, message):
    with pytest.raises(StackingError, match=message):
        Objective.from_name(name).check_labels(np.array(labels), "Column 'y'")
