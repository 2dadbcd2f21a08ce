"""Checks of a learner's parameters, which run before the first fit."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from numbers import Integral, Real

import numpy as np

from stacking.core.errors import StackingError
from stacking.core.threads import limit_native_threads
from stacking.learners.base import FitContext, LabelledData, Learner, get_monotone_constraints
from stacking.learners.convergence import record_convergence_warnings
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import ColumnSpec, FeatureMatrix

_TRIAL_ROW_COUNT = 200


def check_parameter_name(owner_name: str, name: str, valid_names: Collection[str]) -> None:
    """Reject a `name` that is not in `valid_names`, and suggest the closest one."""
    if name not in valid_names:
        matches = get_close_matches(name, valid_names, n=1)
        suggestion = f"Did you mean {matches[0]!r}?" if matches else "Remove it."
        raise StackingError(f"{owner_name} has no parameter {name!r}. {suggestion}")


def check_positive_integer(learner: object, name: str, value: object) -> None:
    """Reject a `value` of the parameter `name` that is not an integer of at least 1."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise StackingError(
            f"{type(learner).__name__}({name}={value!r}) is invalid. Use an integer of 1 or more."
        )


def check_positive_number(learner: object, name: str, value: object) -> None:
    """Reject a `value` of the parameter `name` that is not a number above 0."""
    if not (isinstance(value, Real) and float(value) > 0):
        raise StackingError(
            f"{type(learner).__name__}({name}={value!r}) is invalid. Use a number above 0."
        )


def check_fraction(learner: object, name: str, value: object, includes_one: bool = True) -> None:
    """Reject a `value` of the parameter `name` that is not a number from 0 to 1."""
    if isinstance(value, Real) and (0 <= float(value) < 1 or (includes_one and value == 1)):
        return
    upper_bound = "1" if includes_one else "below 1"
    raise StackingError(
        f"{type(learner).__name__}({name}={value!r}) is invalid. "
        f"Use a number from 0 to {upper_bound}."
    )


@dataclass
class _SingleIterationMonitor:
    """An early-stopping monitor that stops at the first size."""

    sets: list[LabelledData]

    def record(self, losses: list[float], patience: int) -> bool:
        return False


def run_trial_fit(
    learner: Learner, objective: Objective, x: FeatureMatrix, description: str
) -> None:
    """Fit one iteration on synthetic rows, so that the library validates the parameter values.

    The rows have a categorical column and a monotone constraint if `x` has. `description` names
    the learner and its parameters in the error.
    """
    data = _build_trial_data(objective, x)
    monitor = _SingleIterationMonitor([data]) if learner.watches else None
    try:
        with limit_native_threads(), record_convergence_warnings():
            learner.fit(FitContext(data, objective, size=1, watch=monitor)).predict(data.x, 1)
    except StackingError:
        raise
    except Exception as error:  # each library has its own exception types
        reason = str(error).partition("Stack trace:")[0].strip().rstrip(".")
        raise StackingError(
            f"{description} cannot fit a stage with objective={objective.kind!r}: {reason}. "
            "Correct or remove the parameter."
        ) from error


def _build_trial_data(objective: Objective, x: FeatureMatrix) -> LabelledData:
    rng = np.random.default_rng(0)
    class_count = max(2, len(objective.classes))
    row_indices = np.arange(max(_TRIAL_ROW_COUNT, 2 * class_count))
    if objective.is_classification:
        y = (row_indices % class_count).astype(np.float64)
    else:
        y = rng.uniform(1, 2, len(row_indices))
    numeric_column = ColumnSpec("number", monotone_constraint=int(any(get_monotone_constraints(x))))
    other_column = ColumnSpec("other", ("a", "b") if x.categorical_indices else None)
    values = np.column_stack([y + rng.normal(size=len(y)), rng.integers(2, size=len(y))])
    trial_x = FeatureMatrix(values.astype(np.float32), (numeric_column, other_column))
    if x.offset is not None:
        trial_x = replace(trial_x, offset=np.zeros(len(y)))
    return LabelledData(trial_x, y, weight=np.ones(len(y)), group=row_indices)
