"""Multiclass predictions from a model whose training rows lacked some classes."""

from dataclasses import dataclass

import numpy as np

from stacking.learners.base import FittedLearner
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True)
class ClassSubsetModel:
    """A model of the classes in `class_mask`. The others share `missing_class_probability`."""

    model: FittedLearner
    class_mask: np.ndarray
    missing_class_probability: float

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        missing_class_count = (~self.class_mask).sum()
        probabilities = np.full(
            (len(x), len(self.class_mask)), self.missing_class_probability / missing_class_count
        )
        remaining_probability = 1 - self.missing_class_probability
        probabilities[:, self.class_mask] = self.model.predict(x, size) * remaining_probability
        return probabilities
