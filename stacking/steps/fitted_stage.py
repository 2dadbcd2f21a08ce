"""The fitted state of a stage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacking.encoders.base import FittedEncoder, apply_encoders
from stacking.learners.base import FittedLearner
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix


@storable
@dataclass(frozen=True, kw_only=True)
class FittedStage:
    """A stage fitted on one set of training folds.

    `models`, `member_sizes` and `member_weights` have one entry per member. A portfolio's member
    that was not fitted has the model None. Predictions are per unit of exposure. Each `x` is an
    input matrix from `Stage.build_input_matrix`.
    """

    objective: Objective
    feature_names: tuple[str, ...]
    encoders: tuple[FittedEncoder, ...]
    models: tuple[FittedLearner | None, ...]
    member_sizes: tuple[int, ...]
    member_weights: tuple[float, ...]

    def transform(self, x: FeatureMatrix) -> FeatureMatrix:
        """Return the matrix that the members' models read."""
        return apply_encoders(x, self.encoders)

    def predict_members(
        self, x: FeatureMatrix, *, include_unweighted: bool = True
    ) -> dict[int, np.ndarray]:
        """Return each fitted member's prediction, by the member's index."""
        encoded = self.transform(x)
        return {
            index: model.predict(encoded, self.member_sizes[index])
            for index, model in enumerate(self.models)
            if model is not None and (include_unweighted or self.member_weights[index])
        }

    def predict(self, x: FeatureMatrix) -> np.ndarray:
        """Return the blended prediction. Members with weight 0 are not evaluated."""
        predictions = self.predict_members(x, include_unweighted=False)
        weights = [self.member_weights[index] for index in predictions]
        return blend_predictions(list(predictions.values()), weights)


def blend_predictions(predictions: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """Return the weighted sum of the members' `predictions`."""
    members = zip(weights, predictions, strict=True)
    return np.asarray(sum(weight * values for weight, values in members if weight))
