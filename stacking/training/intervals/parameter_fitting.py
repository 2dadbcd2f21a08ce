"""Fitting the model of one distribution parameter, with a cross-fitted prediction for each row."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from stacking.learners.base import FitContext, LabelledData
from stacking.learners.trees.lightgbm import LightGBM
from stacking.scoring.objectives import Objective
from stacking.steps.intervals.model import ParameterModel
from stacking.training.early_stopping import MultiFoldEarlyStopping

FOLD_COUNT = 3
_MAX_TREE_COUNT = 100
_EARLY_STOPPING_ROUNDS = 10
# The size with the best validation loss shrinks a parameter towards its mean, which leaves the
# noisiest rows with too little coverage. Averaging the folds' boosters makes more trees affordable.
_SIZE_FACTOR = 1.5
# The covariates are logarithms, so their coefficients are exponents, which are of the order of 1.
_GLM_PENALTY = 2.0
_MIN_BOOSTED_ROW_COUNT = 10
_MIN_ROW_COUNT_FOR_DEEP_TREES = 3000


@dataclass(frozen=True, kw_only=True)
class CrossFittingRows:
    """The GLM's covariates and the cross-fitting fold of each row, and the boosters' seed."""

    covariates: np.ndarray
    fold: np.ndarray
    seed: int


def can_cross_fit(weight: np.ndarray, rows: CrossFittingRows) -> bool:
    """Return whether every fold has enough rows with a positive `weight` to validate a booster."""
    row_counts = np.bincount(rows.fold[weight > 0], minlength=FOLD_COUNT)
    return bool(row_counts.min() >= _MIN_BOOSTED_ROW_COUNT)


def fit_parameter(
    data: LabelledData, objective: Objective, rows: CrossFittingRows
) -> tuple[ParameterModel, np.ndarray]:
    """Return the model of `data.y`, and each row's prediction by the booster that excludes it.

    `objective` is "binary" or "gamma". Rows with weight 0 are only predicted.
    """
    is_used = data.weight > 0
    data = replace(data, weight=data.weight / data.weight[is_used].mean())
    intercept, coefficients = _fit_glm(
        rows.covariates[is_used], data.y[is_used], data.weight[is_used], objective
    )
    data = replace(data, x=replace(data.x, offset=intercept + rows.covariates @ coefficients))
    learner = _build_learner(int(is_used.sum()))
    boosters = []
    sizes = []
    predictions = np.empty(len(data))
    for fold in range(FOLD_COUNT):
        is_held_out = rows.fold == fold
        held_out = data.take_rows(is_held_out)
        monitor = MultiFoldEarlyStopping([held_out], learner.size)
        training = data.take_rows(is_used & ~is_held_out)
        booster = learner.fit(FitContext(training, objective, learner.size, monitor, rows.seed))
        best_size = monitor.select_sizes(0).best
        fitted_size = min(best_size + _EARLY_STOPPING_ROUNDS, _MAX_TREE_COUNT)
        size = min(int(_SIZE_FACTOR * best_size), fitted_size)
        predictions[is_held_out] = booster.predict(held_out.x, size)
        boosters.append(booster)
        sizes.append(size)
    model = ParameterModel(
        coefficients=coefficients, intercept=intercept, boosters=tuple(boosters), sizes=tuple(sizes)
    )
    return model, predictions


def _fit_glm(
    covariates: np.ndarray, y: np.ndarray, weight: np.ndarray, objective: Objective
) -> tuple[float, np.ndarray]:
    """Return the intercept and the coefficients of a GLM with a ridge penalty."""
    means = covariates.mean(axis=0)
    design = np.column_stack([np.ones(len(y)), covariates - means])

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        prediction = objective.apply_inverse_link(design @ parameters)
        derivative = prediction - y
        if objective.has_log_link:
            derivative = 2 * derivative / np.maximum(prediction, np.finfo(np.float32).tiny)
        slopes = np.r_[0, parameters[1:]]
        loss = weight @ objective.compute_loss(y, prediction) + _GLM_PENALTY * slopes @ slopes / 2
        gradient = (weight * derivative) @ design + _GLM_PENALTY * slopes
        return loss / len(y), gradient / len(y)

    initial = np.zeros(design.shape[1])
    initial[0] = objective.apply_link(objective.compute_best_constant(y, weight))
    parameters = scipy.optimize.minimize(
        compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B"
    ).x
    return float(parameters[0] - means @ parameters[1:]), parameters[1:]


def _build_learner(row_count: int) -> LightGBM:
    return LightGBM(
        patience=_EARLY_STOPPING_ROUNDS,
        n_estimators=_MAX_TREE_COUNT,
        learning_rate=0.3,
        num_leaves=6 if row_count >= _MIN_ROW_COUNT_FOR_DEEP_TREES else 3,
        min_data_in_leaf=max(_MIN_BOOSTED_ROW_COUNT, round(row_count**0.5 / 2)),
        min_data_per_group=10,
        max_cat_to_onehot=12,
        lambda_l2=20,
        max_bin=31,
    )
