"""A portfolio with a network and a Gaussian process."""

import stacking as s


def recipe():
    learners = [
        s.Network(width=8, depth=1, epochs=5, min_steps=1),
        s.GaussianProcess(steps=3),
        s.Constant(),
    ]
    stage = s.Stage("blend", "y", learners, features=["age", "bonus", "region"], portfolio=True)
    return s.Stack([stage], ["y"], s.Folds(3), id="id", inner_folds=2)
