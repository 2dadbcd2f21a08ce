"""Scoring the predictions of a stage's members."""

from dataclasses import dataclass, replace

import numpy as np

from stacking.scoring.objectives import Objective
from stacking.scoring.predictions import to_prediction_column
from stacking.scoring.scorer import Scorer
from stacking.steps.stage import Stage
from stacking.training.dataset import TrainingDataset

_LOSS_NAMES = {
    "binary": "log_loss",
    "multiclass": "log_loss",
    "regression": "mse",
    "absolute": "mae",
}


@dataclass(frozen=True, kw_only=True)
class StageScorer:
    """The labels of some rows of a stage. Predictions are a learner's, per unit of exposure.

    The score is the stack's metric if `target_scorer` is set, and otherwise the stage's loss.
    """

    objective: Objective
    y: np.ndarray
    weight: np.ndarray
    target_scorer: Scorer | None

    @property
    def metric_name(self) -> str:
        if self.target_scorer:
            return self.target_scorer.metric.name
        return _LOSS_NAMES.get(self.objective.kind, f"{self.objective.kind} deviance")

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and otherwise -1."""
        return 1 if self.target_scorer and self.target_scorer.metric.higher_is_better else -1

    def take_rows(self, rows: np.ndarray) -> StageScorer:
        """Return the scorer of the rows at the indices `rows`."""
        return replace(
            self,
            y=self.y[rows],
            weight=self.weight[rows],
            target_scorer=self.target_scorer and self.target_scorer.take_rows(rows),
        )

    def compute_score(self, prediction: np.ndarray) -> float:
        """Return the score of `prediction`, or NaN if it is undefined on these rows."""
        if not len(self.y):
            return np.nan
        if self.target_scorer:
            column = to_prediction_column(prediction, self.objective.classes)
            return self.target_scorer.compute_score([column])
        losses = self.objective.compute_loss(self.y, prediction)
        return float(losses @ self.weight / self.weight.sum())


def build_stage_scorer(
    stage: Stage, dataset: TrainingDataset, y: np.ndarray, weight: np.ndarray
) -> StageScorer:
    """Return a scorer of all rows of `dataset`, given the stage's labels and weights.

    The stack's metric applies only to a stage that predicts a target itself, with no weights or
    exposure of its own. Log loss replaces a metric of labels, which a later step decides.
    """
    objective = dataset.objectives[stage.name]
    classes_by_target = {target.name: target.classes for target in dataset.scorer.targets}
    predicts_target = (
        isinstance(stage.target, str)
        and classes_by_target.get(stage.target) == objective.classes
        and all(setting is None for setting in (stage.rows, stage.weight, stage.exposure))
    )
    target_scorer = None
    if predicts_target and dataset.scorer.metric.reads != "label":
        target_scorer = dataset.scorer.select_target(str(stage.target))
    return StageScorer(objective=objective, y=y, weight=weight, target_scorer=target_scorer)
