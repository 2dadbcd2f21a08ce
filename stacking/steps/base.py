"""The base classes of steps: `Step`, and `Rule` for steps without learners."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import OutputKind, infer_output_kind
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target
from stacking.tables.matrix import FeatureMatrix

# Takes a step's name, row indices, and new input values for those rows. It computes the features
# and earlier steps again, and returns the step's predictions for those rows.
RepredictCallback = Callable[[str, np.ndarray, pl.DataFrame], pl.Series]


@dataclass(frozen=True, kw_only=True)
class StepInputs:
    """What a step predicts from. `table` has the features and earlier steps, and no outcomes."""

    table: pl.DataFrame
    matrix: FeatureMatrix
    repredict: RepredictCallback
    include_members: bool = False


@dataclass(frozen=True)
class Step(ABC):
    """An element of a stack. Its prediction column is called `name`."""

    name: str

    # Whether it makes a decision, which happens once, after the fold models have been averaged.
    decides: ClassVar[bool] = False

    @property
    @abstractmethod
    def reads(self) -> tuple[str, ...]:
        """The columns and earlier steps that it needs to predict."""

    @property
    def learns_from(self) -> tuple[str, ...]:
        """The columns that a stage's labels and weights are computed from, such as outcomes."""
        return ()

    @property
    def learns(self) -> bool:
        """Whether it is fitted on the inner predictions of the steps that it reads."""
        return True

    @property
    def source_step(self) -> str | None:
        """For a step that outputs labels, the step whose predictions it derives them from."""
        return None

    def validate_targets(  # noqa: B027
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        """Raise a `StackingError` if it cannot work with these targets and stage objectives."""

    @abstractmethod
    def predict_columns(self, state: Any, inputs: StepInputs) -> list[pl.Series]:
        """Return its prediction column, followed by those of its members if they are requested."""

    def merge(self, states: Sequence[Any]) -> Any:
        """Combine the outer folds' states, for a step that is applied once."""
        return states[0]

    def average_folds(self, columns: Sequence[pl.Series]) -> pl.Series:
        """Combine the outer folds' predictions, for a step that is applied once per fold."""
        first, *others = columns
        if infer_output_kind(first) is OutputKind.CLASS_PROBABILITIES:
            total = sum((column.struct.unnest() for column in others), first.struct.unnest())
            return (total / len(columns)).to_struct(first.name)
        return sum(others, first.cast(pl.Float64)) / len(columns)


@dataclass(frozen=True)
class Rule(Step):
    """A step without learners, which fits at most a few parameters on inner predictions.

    Subclass it to write a step: define `reads` and `apply`, and `learn` if it fits anything.

    Parameters
    ----------
    name
        The name of its prediction column.
    """

    @property
    def learns(self) -> bool:
        return type(self).learn is not Rule.learn

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> Any:
        """Return the state fitted on the inner rows.

        `table` has the columns in `reads`. `scorer` has the labels (`truths`) and the `weight`.
        """
        return None

    @abstractmethod
    def apply(self, state: Any, table: pl.DataFrame) -> pl.Series:
        """Return the prediction for each row of `table`, given the `state` from `learn`."""

    def predict_columns(self, state: Any, inputs: StepInputs) -> list[pl.Series]:
        return [self.apply(state, inputs.table).alias(self.name)]


def can_average(column: pl.Series) -> bool:
    """Return whether `Step.average_folds` is defined for a prediction column."""
    has_probabilities = infer_output_kind(column) is OutputKind.CLASS_PROBABILITIES
    return has_probabilities or column.dtype.is_numeric() or column.dtype == pl.Boolean


def get_step_target(step: Step, target_name: str | None, targets: Sequence[Target]) -> Target:
    """Return the target that the `target` parameter of `step` names, or the first for None."""
    targets_by_name = {target.name: target for target in targets}
    if target_name is not None and target_name not in targets_by_name:
        raise StackingError(
            f"{type(step).__name__} {step.name!r} has target={target_name!r}, but the stack's "
            f"targets are {format_values(targets_by_name)}. Name one of those."
        )
    return targets[0] if target_name is None else targets_by_name[target_name]
