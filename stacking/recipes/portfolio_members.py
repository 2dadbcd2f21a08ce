"""The configurations that portfolios draw on, as functions of a table's shape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacking.learners.base import Learner
from stacking.learners.gaussian_process.learner import GaussianProcess
from stacking.learners.linear.kernel import Kernel
from stacking.learners.linear.linear import Linear
from stacking.learners.network.learner import Network
from stacking.learners.trees.catboost import CatBoost
from stacking.learners.trees.lightgbm import LightGBM


@dataclass(frozen=True, kw_only=True)
class TableShape:
    """A table's size, and the hyperparameters that several learners derive from it.

    `output_count` counts 1 for each target, or its classes if it has more than two.
    """

    row_count: int
    column_count: int
    output_count: int

    @property
    def workload(self) -> float:
        """The row count, scaled up for many columns or outputs, as a measure of the fit time."""
        column_factor = max(1, self.column_count / 100)
        output_factor = max(1, self.output_count / 3)
        return self.row_count * column_factor * output_factor

    @property
    def is_wide(self) -> bool:
        return self.column_count > 200

    @property
    def learning_rate(self) -> float:
        if self.row_count > 200_000:
            return 0.15
        if self.row_count > 30_000 or self.is_wide or self.output_count > 5:
            return 0.08
        return 0.06 if self.row_count > 10_000 else 0.04

    @property
    def feature_fraction(self) -> float:
        if self.is_wide:
            return 0.1
        if self.column_count > 100:
            return 0.25
        return 0.4 if self.column_count > 12 else 0.7

    @property
    def min_leaf_size(self) -> int:
        return int(min(100, max(3, self.row_count**0.5 / 3)))

    @property
    def max_iterations(self) -> int:
        """The limit on boosting. On a small table that reaches it, other members are better."""
        if self.row_count > 3000:
            return 2000
        return 500 if self.output_count == 1 else 250

    @property
    def epoch_count(self) -> int:
        return int(np.clip(40 * (8000 / self.row_count) ** 0.5, 4, 40))


def _build_lightgbm(shape: TableShape, **parameters: Any) -> LightGBM:
    return LightGBM(
        **parameters,
        n_estimators=shape.max_iterations,
        max_bin=63 if shape.is_wide else 255,
        cat_smooth=10,
        min_data_per_group=min(100, 2 * shape.min_leaf_size),
    )


def _build_medium_trees(shape: TableShape) -> Learner:
    return _build_lightgbm(
        shape,
        learning_rate=shape.learning_rate,
        num_leaves=31 if shape.row_count > 10_000 else 12,
        min_data_in_leaf=shape.min_leaf_size,
        feature_fraction=shape.feature_fraction,
        lambda_l2=10 if shape.row_count > 1000 else 1,
    )


def _build_shallow_trees(shape: TableShape) -> Learner:
    return _build_lightgbm(
        shape,
        learning_rate=2 * shape.learning_rate,
        num_leaves=4,
        min_data_in_leaf=max(2, shape.min_leaf_size // 2),
        feature_fraction=0.75 * shape.feature_fraction,
        lambda_l2=1,
        bagging_fraction=0.7,
        bagging_freq=1,
        patience=40,
    )


def _build_deep_trees(shape: TableShape) -> Learner:
    return _build_lightgbm(
        shape,
        learning_rate=1.25 * shape.learning_rate,
        num_leaves=96,
        min_data_in_leaf=4,
        feature_fraction_bynode=0.5,
        feature_fraction=min(1, 1.3 * shape.feature_fraction),
        lambda_l2=0.5,
        bagging_fraction=0.8,
        bagging_freq=1,
        max_cat_to_onehot=8,
    )


def _build_randomised_trees(shape: TableShape) -> Learner:
    return _build_lightgbm(
        shape,
        learning_rate=1.25 * shape.learning_rate,
        num_leaves=24,
        extra_trees=True,
        min_data_in_leaf=max(2, shape.min_leaf_size // 4),
        feature_fraction=min(1, 1.3 * shape.feature_fraction),
        lambda_l2=1,
        max_cat_to_onehot=8,
        patience=40,
    )


def _build_shallow_randomised_trees(shape: TableShape) -> Learner:
    return _build_lightgbm(
        shape,
        learning_rate=1.5 * shape.learning_rate,
        num_leaves=6,
        extra_trees=True,
        min_data_in_leaf=2,
        feature_fraction=shape.feature_fraction,
        lambda_l2=3,
        bagging_fraction=0.7,
        bagging_freq=1,
        max_cat_to_onehot=40,
        patience=60,
    )


def _build_slow_trees(shape: TableShape) -> Learner:
    return _build_lightgbm(
        shape,
        learning_rate=0.5 * shape.learning_rate,
        num_leaves=20,
        min_data_in_leaf=max(2, shape.min_leaf_size // 4),
        feature_fraction_bynode=shape.feature_fraction / min(1, 2 * shape.feature_fraction),
        feature_fraction=min(1, 2 * shape.feature_fraction),
        lambda_l2=0.1,
        bagging_fraction=0.6,
        bagging_freq=1,
        max_cat_to_onehot=40,
        patience=50,
    )


def _build_symmetric_trees(shape: TableShape) -> Learner:
    return CatBoost(
        learning_rate=2 * shape.learning_rate,
        depth=6 if shape.output_count == 1 else 5,
        border_count=16 if shape.is_wide else 64,
        rsm=shape.feature_fraction,
        iterations=min(shape.max_iterations, 1000 if shape.output_count == 1 else 400),
        patience=40,
    )


def _build_network(
    shape: TableShape,
    *,
    epoch_factor: float = 1,
    min_steps: int = 600,
    small_batch_size: int = 64,
    **parameters: Any,
) -> Network:
    # On a tiny table, `min_steps` would be hundreds of epochs.
    step_fraction = min(1, shape.row_count / 400)
    return Network(
        epochs=epoch_factor * shape.epoch_count,
        min_steps=max(1, round(step_fraction * min_steps)),
        batch_size=256 if shape.row_count > 3000 else small_batch_size,
        **parameters,
    )


def _build_muon_network(shape: TableShape) -> Learner:
    return _build_network(
        shape,
        epoch_factor=0.75,
        min_steps=400,
        small_batch_size=128,
        optimiser="muon",
        learning_rate=0.006,
    )


def _build_low_decay_network(shape: TableShape) -> Learner:
    return _build_network(
        shape, epoch_factor=1.5, min_steps=1200, learning_rate=0.006, weight_decay=0.5, dropout=0.05
    )


MEMBER_BUILDERS: dict[str, Callable[[TableShape], Learner]] = {
    "medium trees": _build_medium_trees,
    "shallow trees": _build_shallow_trees,
    "deep trees": _build_deep_trees,
    "randomised trees": _build_randomised_trees,
    "shallow randomised trees": _build_shallow_randomised_trees,
    "slow trees": _build_slow_trees,
    "symmetric trees": _build_symmetric_trees,
    "splines": lambda shape: Linear() if shape.is_wide else Linear(knots=5),
    "linear": lambda shape: Linear(knots=1),
    "kernel": lambda shape: Kernel(),
    "Matérn 1/2 process": lambda shape: GaussianProcess(rank_fraction=0.9),
    "Matérn 3/2 process": lambda shape: GaussianProcess(1.5, rank_fraction=0.3),
    "high-decay network": lambda shape: _build_network(shape, weight_decay=2.0, dropout=0.25),
    "muon network": _build_muon_network,
    "low-decay network": _build_low_decay_network,
}
