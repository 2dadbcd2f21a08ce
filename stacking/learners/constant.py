"""The learner that ignores all features: the baseline, and the fallback for constant data."""

from dataclasses import dataclass

import numpy as np

from stacking.learners.base import (
    Capabilities,
    FitContext,
    compute_base_margins,
    compute_intercept,
)
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True)
class ConstantModel:
    """A constant on the link scale, to which each row's offset is added."""

    margin: np.ndarray
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        return self.objective.apply_inverse_link(compute_base_margins(x, self.margin))


@storable
@dataclass(frozen=True)
class Constant:
    """A baseline that predicts the positive rate, the class frequencies or the mean.

    Under the absolute loss, it predicts the median.
    """

    name = "constant"
    size = 1
    watches = False
    capabilities = Capabilities(uses_features=False)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        """Accept every objective and input."""

    def fit(self, training: FitContext) -> ConstantModel:
        objective = training.objective
        if len(training.data):
            return ConstantModel(compute_intercept(training), objective)
        if objective.kind == "multiclass":
            return ConstantModel(np.zeros(len(objective.classes)), objective)
        return ConstantModel(np.asarray(objective.apply_link(np.zeros(()))), objective)
