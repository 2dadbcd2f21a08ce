"""Estimates of a member's prediction time from its structure, which do not read the clock.

The unit is a microsecond per row of a large batch. The constants were measured on one core.
"""

import math
import re

from stacking.learners.base import FittedLearner
from stacking.learners.constant import ConstantModel
from stacking.learners.gaussian_process.learner import GaussianProcessModel
from stacking.learners.linear.model import LinearModel
from stacking.learners.linear.sparse_linear import SparseLinearModel
from stacking.learners.meta.averaging import AveragedModel
from stacking.learners.meta.class_subset import ClassSubsetModel
from stacking.learners.network.learner import NetworkModel
from stacking.learners.trees.catboost import CatBoostModel
from stacking.learners.trees.lightgbm import LightGBMModel
from stacking.learners.trees.residual_model import ResidualModel

_COST_PER_TREE_LEVEL = 0.016
_COST_PER_SYMMETRIC_TREE = 0.006
_COST_PER_NETWORK_WEIGHT = 0.0002
_COST_PER_TRAINING_ROW = 0.018
_COST_PER_TRAINING_VALUE = 0.00008
_LINEAR_COST = 1.0
_UNKNOWN_MODEL_COST = 30.0
_LEAF_COUNT_PATTERN = re.compile(rb"\nnum_leaves=(\d+)")


def unwrap_model(model: FittedLearner) -> FittedLearner:
    """Return the model inside any wrappers that only transform its predictions."""
    while isinstance(model, ResidualModel | ClassSubsetModel):
        model = model.model
    return model


def estimate_prediction_cost(model: FittedLearner, size: int) -> float:
    """Return the approximate microseconds per row of `model.predict(x, size)`."""
    model = unwrap_model(model)
    match model:
        case AveragedModel():
            member_size = model.member_size or size
            return sum(estimate_prediction_cost(member, member_size) for member in model.models)
        case LightGBMModel():
            leaf_counts = _LEAF_COUNT_PATTERN.findall(model.model_file.content)
            used_leaf_counts = leaf_counts[: size * model.intercept.size]
            return _COST_PER_TREE_LEVEL * sum(math.log2(int(count)) for count in used_leaf_counts)
        case CatBoostModel():
            return _COST_PER_SYMMETRIC_TREE * size * model.intercept.size
        case NetworkModel():
            weight_count = sum(matrix.size for matrix in model.checkpoints[0]["hidden"])
            return _COST_PER_NETWORK_WEIGHT * weight_count
        case GaussianProcessModel():
            column_count = model.training_inputs.shape[1]
            row_cost = _COST_PER_TRAINING_ROW + _COST_PER_TRAINING_VALUE * column_count
            return row_cost * max(map(len, model.region_rows))
        case LinearModel() | SparseLinearModel() | ConstantModel():
            return _LINEAR_COST
    return _UNKNOWN_MODEL_COST
