"""The step that a stack's `interval` adds after its other steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.scoring.coverage import get_bound_names
from stacking.scoring.objectives import Objective
from stacking.scoring.targets import Target
from stacking.steps.base import Step, StepInputs
from stacking.steps.intervals.model import IntervalInputs, IntervalModel
from stacking.tables.matrix import FeatureMatrix
from stacking.tables.validation import get_numeric_column

INTERVAL_STEP_NAME = "(interval)"


@dataclass(frozen=True, kw_only=True)
class Intervals(Step):
    """Predicts a struct with the bounds of each target.

    Its state is an `IntervalModel` by target name, and is the same in all states of a final model.
    """

    level: float
    final_step_by_target: Mapping[str, str]
    exposure: str | None

    # The bounds are computed once, around the average of the fold models' predictions.
    decides: ClassVar[bool] = True

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.final_step_by_target.values(), *filter(None, [self.exposure]))

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        if names := [target.name for target in targets if target.classes]:
            raise StackingError(
                f"`interval` is {self.level}, which needs a numeric target, but "
                f"{format_values(names)} has classes. Remove "
                "`interval`, or set `task` to regression, count or amount."
            )

    def get_prediction(self, target_name: str, table: pl.DataFrame) -> np.ndarray:
        """Return a target's point prediction among the steps' columns in `table`."""
        return table[self.final_step_by_target[target_name]].cast(pl.Float64).to_numpy()

    def build_inputs(
        self, target_name: str, table: pl.DataFrame, x: FeatureMatrix
    ) -> IntervalInputs:
        """Return the inputs of a target's model. `table` has the columns in `reads`."""
        prediction = self.get_prediction(target_name, table)
        exposure = get_numeric_column(table, self.exposure) if self.exposure else None
        return IntervalInputs(x=x, prediction=prediction, exposure=exposure)

    def predict_bounds(
        self, state: Mapping[str, IntervalModel], table: pl.DataFrame, x: FeatureMatrix
    ) -> pl.Series:
        """Return its column for the rows of `table`, whose features are `x`."""
        columns: dict[str, np.ndarray] = {}
        for target_name, model in state.items():
            bounds = model.predict_bounds(self.build_inputs(target_name, table, x))
            columns.update(zip(get_bound_names(target_name), bounds, strict=True))
        return pl.DataFrame(columns).to_struct(self.name)

    def predict_columns(
        self, state: Mapping[str, IntervalModel], inputs: StepInputs
    ) -> list[pl.Series]:
        return [self.predict_bounds(state, inputs.table, inputs.matrix)]


def get_bound_columns(predictions: pl.DataFrame, target_name: str) -> list[pl.Series]:
    """Return a target's lower and upper bounds among the steps' `predictions`, if it has any."""
    if INTERVAL_STEP_NAME not in predictions.columns:
        return []
    bounds = predictions[INTERVAL_STEP_NAME].struct
    return [bounds.field(name) for name in get_bound_names(target_name)]
