"""The small model whose residuals and split gains guide the feature search."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.learners.base import FitContext, LabelledData
from stacking.learners.trees.lightgbm import LightGBM
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import FeatureMatrix

_LEARNER = LightGBM(
    patience=None, learning_rate=0.2, num_leaves=12, max_bin=31, feature_fraction=0.5
)


@dataclass(frozen=True)
class ScreeningModel:
    """The settings of a small gradient booster that is fitted without early stopping."""

    objective: Objective
    seed: int

    def fit_predict(
        self, data: LabelledData, tree_count: int, x: FeatureMatrix
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit to `data`, and return the predictions for `x` and the split gain of each column."""
        objective = Objective("regression") if self.objective.kind == "absolute" else self.objective
        context = FitContext(data=data, objective=objective, size=tree_count, seed=self.seed)
        model: Any = _LEARNER.fit(context)
        return model.predict(x, tree_count), model.compute_importance(x, tree_count)


def subsample_rows(data: LabelledData, max_row_count: int) -> LabelledData:
    """Return up to `max_row_count` evenly spaced rows, or all rows if those have a single label."""
    stride = 1 + len(data) // max_row_count
    sample = data.take_rows(np.arange(0, len(data), stride))
    return sample if np.ptp(sample.y) > 0 else data
