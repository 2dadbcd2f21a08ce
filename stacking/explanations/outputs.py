"""Which numbers are explained for each kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.scoring.predictions import get_probabilities, to_output_matrix
from stacking.scoring.targets import Target
from stacking.steps.base import Step
from stacking.steps.changes.change import Change, ChangeOrStay
from stacking.steps.changes.plans import BestPlan


@dataclass(frozen=True, kw_only=True)
class ExplainedTarget:
    """A target, and the steps that predict it.

    `value_step` makes the prediction before any decision, and `label_step` is the decision that
    reads it, or the same step. With a `change`, the probability of a change is explained.
    """

    target: Target
    value_step: str
    label_step: str
    change: Change | None = None

    @classmethod
    def from_steps(cls, target: Target, final_step: str, steps: Sequence[Step]) -> ExplainedTarget:
        for step in steps:
            changes = step.changes if isinstance(step, ChangeOrStay | BestPlan) else ()
            for change in changes:
                if change.target == target.name:
                    name = str(change.gate or change.chooser)
                    return cls(target=target, value_step=name, label_step=name, change=change)
        source_steps = {step.name: step.source_step for step in steps}
        value_step = label_step = final_step
        while source_step := source_steps[value_step]:
            label_step, value_step = value_step, source_step
        return cls(target=target, value_step=value_step, label_step=label_step)

    def compute_outputs(self, predictions: pl.DataFrame, features: pl.DataFrame) -> np.ndarray:
        """Return a column per class for multiclass probabilities, and otherwise one column."""
        if self.change:
            return self._compute_change_probability(self.change, predictions, features)[:, None]
        outputs = to_output_matrix(predictions[self.value_step], self.target)
        return outputs[:, -1:] if self.target.task == "binary" else outputs

    def _compute_change_probability(
        self, change: Change, predictions: pl.DataFrame, features: pl.DataFrame
    ) -> np.ndarray:
        classes = self.target.classes
        if change.gate:
            return predictions[change.gate].to_numpy()
        is_current = change.get_current_codes(features, classes)[:, None] == np.arange(len(classes))
        probabilities = get_probabilities(predictions[self.value_step], classes)
        return 1 - (probabilities * is_current).sum(axis=1)
