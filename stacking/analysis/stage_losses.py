"""Each stage's loss on held-out rows, against that of a constant."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import OutputKind, get_probabilities, infer_output_kind
from stacking.scoring.scorer import Scorer
from stacking.steps.changes.plans import Plans
from stacking.steps.stage import Stage

_MIN_CONSTANT_LOSS = 1e-12
_MIN_SIGNIFICANT_Z_SCORE = 2


@dataclass(frozen=True, kw_only=True)
class StageLoss:
    """A stage's mean loss on the rows that it trains on.

    `reduction` is the fraction of the best constant's loss that the stage removes, and
    `reduction_se` is its paired standard error. A value is None if it is undefined.
    """

    row_count: int
    loss: float | None = None
    reduction: float | None = None
    reduction_se: float | None = None

    @property
    def is_better_than_constant(self) -> bool | None:
        if self.reduction is None or self.reduction_se is None:
            return None
        return self.reduction > _MIN_SIGNIFICANT_Z_SCORE * self.reduction_se


def compute_stage_loss(
    stage: Stage, objective: Objective, table: pl.DataFrame, scorer: Scorer
) -> StageLoss:
    """Score `stage` on `table`, which has the features, outcomes and predictions of `scorer`."""
    y, stage_weight = stage.build_labels(table, objective)
    weight = stage_weight * scorer.weight
    if objective.is_classification:
        weight = np.where(y < 0, 0, weight)  # a class that the training rows lack
    rows = np.flatnonzero(weight)
    if not len(rows) or isinstance(stage, Plans):
        return StageLoss(row_count=len(rows))
    y = y[rows]
    weight = weight[rows] / weight.sum()

    column = table[stage.name].gather(rows)
    if infer_output_kind(column) is OutputKind.CLASS_PROBABILITIES:
        prediction = get_probabilities(column, objective.classes)
    else:
        prediction = column.to_numpy()
    if stage.exposure and scorer.exposure is not None:
        prediction = prediction / scorer.exposure[rows]
    constant = np.broadcast_to(objective.compute_best_constant(y, weight), prediction.shape)
    losses = objective.compute_loss(y, prediction)
    constant_losses = objective.compute_loss(y, constant)
    loss = float(np.sum(weight * losses))
    constant_loss = float(np.sum(weight * constant_losses))
    if constant_loss <= _MIN_CONSTANT_LOSS:
        return StageLoss(row_count=len(rows), loss=loss)
    deviations = weight * (constant_losses - losses - (constant_loss - loss))
    standard_error = _compute_grouped_standard_error(deviations, scorer.group[rows])
    return StageLoss(
        row_count=len(rows),
        loss=loss,
        reduction=1 - loss / constant_loss,
        reduction_se=None if standard_error is None else standard_error / constant_loss,
    )


def _compute_grouped_standard_error(deviations: np.ndarray, group_ids: np.ndarray) -> float | None:
    """Return the standard error of a mean, given each row's weighted deviation from it."""
    group_count = np.count_nonzero(np.bincount(group_ids))
    if group_count < 2:
        return None
    squared_sum = np.sum(np.bincount(group_ids, deviations) ** 2)
    return float(np.sqrt(squared_sum * group_count / (group_count - 1)))
