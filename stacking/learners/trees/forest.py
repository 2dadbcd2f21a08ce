"""Random forests and bagged trees, fitted by LightGBM's forest mode."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import FitContext, LabelledData
from stacking.learners.trees.lightgbm import LightGBM
from stacking.learners.validation import check_positive_integer, check_positive_number
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

# All trees may predict exactly 0 or 1, for which the log loss and the deviances are unbounded.
_MIN_PROBABILITY = 1e-3
_MIN_PREDICTION_TO_MEAN_RATIO = 1e-3
# The expected fraction of distinct rows in a bootstrap sample, 1 − 1/e.
_ROW_FRACTION = 0.632
_MAX_LEAF_COUNT = 16_384
_QUANTILE_LEVELS = np.linspace(0, 1, 1001)


@storable
@dataclass(frozen=True)
class ForestModel:
    """A regression forest, or for a multiclass objective, one per class."""

    forests: tuple[Any, ...]  # fitted `LightGBM` learners
    objective: Objective
    min_prediction: float  # applies under a log link
    # The labels at `_QUANTILE_LEVELS`, if the forest predicts their ranks.
    label_quantiles: np.ndarray | None = None

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        means = np.column_stack([forest.predict(x, size) for forest in self.forests])
        if self.objective.kind == "multiclass":
            means = means.clip(_MIN_PROBABILITY)
            return means / means.sum(axis=1, keepdims=True)
        if self.objective.kind == "binary":
            return means[:, 0].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        if self.objective.has_log_link:
            return means[:, 0].clip(self.min_prediction)
        if self.label_quantiles is not None:
            return np.interp(means[:, 0], _QUANTILE_LEVELS, self.label_quantiles)
        return means[:, 0]

    def compute_importance(self, x: FeatureMatrix, size: int) -> np.ndarray:
        """Return the total split gain of each column."""
        return np.sum([forest.compute_importance(x, size) for forest in self.forests], axis=0)


@storable
@dataclass(frozen=True)
class Forest:
    """A random forest: the mean of deep trees, each fitted on a random 63% of the rows.

    Under the absolute loss, it fits the ranks of the labels, and predicts the label at the mean
    rank, which approximates the median.

    Parameters
    ----------
    trees
        The number of trees, like scikit-learn's `n_estimators`.
    columns
        The number (an integer) or fraction (a float) of the columns that each split considers,
        like `max_features`. With 1.0, the model is bagged trees.
    leaf
        The minimum number of rows in a leaf, like `min_samples_leaf`.
    depth
        The maximum depth of a tree.
    bins
        The maximum number of histogram bins per column.
    """

    trees: int = 200
    columns: int | float = 1 / 3
    leaf: int = 5
    depth: int = 60
    bins: int = 63
    name = "forest"
    watches = False

    @property
    def size(self) -> int:
        return self.trees

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        for name in ("trees", "leaf", "bins"):
            check_positive_integer(self, name, getattr(self, name))
        check_positive_number(self, "columns", self.columns)
        if x.offset is not None:
            raise StackingError(
                "Forest does not support a stage's `offset`. Use LightGBM, CatBoost or Linear."
            )

    def fit(self, training: FitContext) -> ForestModel:
        data = training.data
        learner = self._build_lightgbm(data)
        label_columns = training.objective.encode_labels(data.y).reshape(len(data), -1).T
        label_quantiles = None
        if training.objective.kind == "absolute":
            # LightGBM's own absolute loss splits on signs, so a tree ends at the overall median.
            label_columns = _compute_ranks(data)[None, :]
            label_quantiles = np.quantile(
                data.y, _QUANTILE_LEVELS, weights=data.weight, method="inverted_cdf"
            )
        forests = []
        for y in label_columns:
            context = replace(training, data=replace(data, y=y), objective=Objective("regression"))
            forests.append(learner.fit(context))
        min_prediction = _MIN_PREDICTION_TO_MEAN_RATIO * float(data.y.mean())
        return ForestModel(tuple(forests), training.objective, min_prediction, label_quantiles)

    def _build_lightgbm(self, data: LabelledData) -> LightGBM:
        column_fraction = self.columns
        if isinstance(self.columns, int):
            column_fraction = self.columns / len(data.x.columns)
        return LightGBM(
            boosting="rf",
            bagging_freq=1,
            bagging_fraction=_ROW_FRACTION,
            feature_fraction_bynode=min(1, column_fraction),
            min_data_in_leaf=self.leaf,
            num_leaves=int(np.clip(len(data) // self.leaf, 2, _MAX_LEAF_COUNT)),
            max_depth=self.depth,
            max_bin=self.bins,
        )


def _compute_ranks(data: LabelledData) -> np.ndarray:
    """Return the weighted midrank of each label, between 0 and 1."""
    value_indices = np.unique(data.y, return_inverse=True)[1]
    value_weights = np.bincount(value_indices, data.weight) / data.weight.sum()
    return (value_weights.cumsum() - value_weights / 2)[value_indices]
