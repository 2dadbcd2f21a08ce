"""Steps that calibrate probabilities and totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from stacking.core.errors import StackingError
from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import (
    OutputKind,
    get_probabilities,
    infer_output_kind,
    to_prediction_column,
)
from stacking.scoring.scorer import Scorer
from stacking.scoring.selection import select_by_standard_error_rule
from stacking.scoring.targets import Target
from stacking.serialization.registry import storable
from stacking.steps.base import Rule, get_step_target

_SLOPE_BOUNDS = (0.2, 3)
_INTERCEPT_BOUNDS = (-5, 5)


@storable
@dataclass(frozen=True)
class Calibrate(Rule):
    """A step that calibrates probabilities by a linear function of their log-odds (Platt scaling).

    They are left unchanged unless that lowers the inner log loss by more than one standard error.

    Parameters
    ----------
    name
        The name of its prediction column.
    of
        The step whose probabilities are calibrated.
    target
        The target that they predict. It is required if the stack has several.
    """

    of: str
    target: str | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.of,)

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        target = get_step_target(self, self.target, targets)
        if self.target is None and len(targets) > 1:
            raise StackingError(
                f"Calibrate {self.name!r} needs a `target`, since the stack has several."
            )
        objective = objectives.get(self.of)
        if not target.classes or (objective and not objective.is_classification):
            raise StackingError(
                f"Calibrate {self.name!r} needs class probabilities, but of={self.of!r} does not "
                f"predict classes of {target.name!r}. Use Rescale to calibrate a numeric target."
            )

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> tuple[float, float] | None:
        """Return the slope and intercept on the log-odds scale, or None for no change."""
        scorer = scorer.select_target(self.target).with_metric("log_loss")
        solution = scipy.optimize.minimize(
            lambda parameters: scorer.compute_score([self.apply(tuple(parameters), table)]),
            x0=[1.0, 0.0],
            bounds=[_SLOPE_BOUNDS, _INTERCEPT_BOUNDS],
        )
        state = (float(solution.x[0]), float(solution.x[1]))
        candidates = [[table[self.of]], [self.apply(state, table)]]
        return state if select_by_standard_error_rule(candidates, scorer, margin=1.0) == 1 else None

    def apply(self, state: tuple[float, float] | None, table: pl.DataFrame) -> pl.Series:
        column = table[self.of]
        if state is None:
            return column
        slope, intercept = state
        classes = []
        if infer_output_kind(column) is OutputKind.CLASS_PROBABILITIES:
            classes = column.struct.fields
        probabilities = get_probabilities(column, classes) if classes else column.to_numpy()
        objective = Objective("multiclass" if classes else "binary")
        log_odds = slope * objective.apply_link(probabilities) + intercept
        return to_prediction_column(objective.apply_inverse_link(log_odds), classes)


@storable
@dataclass(frozen=True)
class Rescale(Rule):
    """A step that multiplies predictions so that their inner total equals the observed total.

    Parameters
    ----------
    name
        The name of its prediction column.
    of
        The step whose predictions are rescaled.
    target
        The target whose total is matched. The default is the stack's first.
    positive
        Whether negative values of the target count as zero in that total.
    """

    of: str
    target: str | None = None
    positive: bool = False

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.of,)

    def validate_targets(
        self, targets: Sequence[Target], objectives: Mapping[str, Objective]
    ) -> None:
        get_step_target(self, self.target, targets)

    def learn(self, table: pl.DataFrame, scorer: Scorer) -> float:
        scorer = scorer.select_target(self.target or scorer.targets[0].name)
        (y_true,) = scorer.truths
        labelled_mask = ~np.isnan(y_true)
        if self.positive:
            y_true = np.maximum(y_true, 0)
        observed_total = (scorer.weight * y_true)[labelled_mask].sum()
        predicted_total = (scorer.weight * table[self.of].to_numpy())[labelled_mask].sum()
        if observed_total * predicted_total > 0:
            return float(observed_total / predicted_total)
        return 1.0

    def apply(self, state: float, table: pl.DataFrame) -> pl.Series:
        return table[self.of] * state
