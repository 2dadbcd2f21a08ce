"""Grid search and random search over a learner's parameters."""

from collections.abc import Callable
from typing import Any

from sklearn.model_selection import ParameterGrid, ParameterSampler


def grid(
    make: Callable[..., Any], *, draws: int | None = None, seed: int = 0, **values: Any
) -> list[Any]:
    """Build a learner for each combination of parameter values, or for a random sample of them.

    Pass the result to a stage with `blend=False`, which selects one learner on inner folds.

    Parameters
    ----------
    make
        A learner class, or a function that builds a learner from keyword arguments.
    draws
        The number of random combinations. By default, all combinations are built.
    seed
        The seed of the random sample.
    **values
        The list of values of each parameter. With `draws`, it may be a SciPy distribution.

    Examples
    --------
    >>> grid(dict, depth=[2, 4], rate=[0.1])
    [{'depth': 2, 'rate': 0.1}, {'depth': 4, 'rate': 0.1}]
    """
    if draws:
        combinations = ParameterSampler(values, draws, random_state=seed)
    else:
        combinations = ParameterGrid(values)
    return [make(**parameters) for parameters in combinations]
