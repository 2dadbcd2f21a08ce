"""Inverse-frequency class weights, computed inside each fit."""

from dataclasses import dataclass, replace

import numpy as np

from stacking.learners.base import FitContext, FittedLearner, StageSummary
from stacking.learners.meta.base import MetaLearner
from stacking.serialization.registry import storable


@storable
@dataclass(frozen=True)
class Balanced(MetaLearner):
    """A learner fitted with inverse-frequency class weights.

    For a numeric target, the classes are the signs of the labels. The predictions are not
    calibrated probabilities or means.

    Parameters
    ----------
    learner
        A learner, or a scikit-learn estimator that supports sample weights.
    """

    def check_stage(self, stage: StageSummary) -> None:
        super().check_stage(replace(stage, has_weights=True))

    def fit(self, training: FitContext) -> FittedLearner:
        data = training.data
        classes = data.y if training.objective.is_classification else np.sign(data.y)
        _, class_indices, class_counts = np.unique(classes, return_inverse=True, return_counts=True)
        weight = data.weight / class_counts[class_indices]
        balanced_data = replace(data, weight=weight / weight.mean())
        return self.wrapped_learner.fit(replace(training, data=balanced_data))
