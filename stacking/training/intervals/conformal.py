"""Fitting one target's interval model on held-out predictions, and conformalising it."""

from dataclasses import replace

import numpy as np

from stacking.learners.base import LabelledData
from stacking.scoring.link_functions import compute_sigmoid
from stacking.scoring.objectives import Objective
from stacking.scoring.scorer import Scorer
from stacking.steps.intervals.distribution import ResidualDistribution, RowDistributions
from stacking.steps.intervals.model import (
    MIN_NONZERO_PROBABILITY,
    IntervalInputs,
    IntervalModel,
    ParameterModel,
    compute_covariates,
)
from stacking.training.intervals.parameter_fitting import (
    FOLD_COUNT,
    CrossFittingRows,
    can_cross_fit,
    fit_parameter,
)

_BINARY = Objective.from_name("binary")
_GAMMA = Objective.from_name("gamma")
# Zeros are modelled separately from this fraction of the labels.
_MIN_ZERO_FRACTION = 0.05
# An integer target that is no count gets integer bounds up to this many distinct values.
_MAX_DISCRETE_VALUE_COUNT = 20
# Without a tolerance, a bound that is estimated as 2.99 would exclude every label of 3. Counts get
# the full continuity correction, since their smallest values are far from normally distributed.
_DISCRETE_TOLERANCE = 0.25
_COUNT_TOLERANCE = 0.5
# The grid is densest in the tails, where bounds are read.
_RESIDUAL_PROBABILITIES = np.r_[0, compute_sigmoid(np.linspace(-9, 9, 181)), 1]
_MIN_MAGNITUDE_QUANTILE = 0.01
# The gamma loss needs positive labels. This is the smallest, as a fraction of their mean.
_MIN_RELATIVE_ROOT_ERROR = 0.01
_BISECTION_STEP_COUNT = 20


def fit_interval_model(
    inputs: IntervalInputs, scorer: Scorer, level: float, seed: int
) -> IntervalModel:
    """Return the model whose cross-fitted bounds cover `level` of the labels in `scorer`.

    `scorer` has one target, and a label and a positive weight in every row. The predictions of
    `inputs` must come from models that were not trained on those labels.
    """
    (y,) = scorer.truths
    data = LabelledData(inputs.build_matrix(), y, scorer.weight, scorer.group)
    min_magnitudes = np.array(list(map(_find_min_magnitude, inputs.compute_magnitudes().T)))
    rows = CrossFittingRows(
        covariates=compute_covariates(inputs, min_magnitudes),
        fold=_assign_folds(scorer.group, seed),
        seed=seed,
    )
    is_non_negative = bool((y >= 0).all())
    has_zero_mass = y.any() and np.mean(y == 0) >= _MIN_ZERO_FRACTION

    probability_model: ParameterModel | float = 1.0
    probability = np.ones(len(y))
    if has_zero_mass:
        probability_model, probability = _fit_mean(replace(data, y=(y != 0) * 1.0), _BINARY, rows)
        probability = np.maximum(probability, MIN_NONZERO_PROBABILITY)
        data = replace(data, weight=data.weight * (y != 0))
    rows = replace(rows, covariates=np.column_stack([rows.covariates, np.log(probability)]))

    location_model = None
    location = inputs.prediction / probability
    # Under a metric such as MAE or RMSLE the prediction is no mean, and does not imply a location.
    if has_zero_mass and is_non_negative and can_cross_fit(data.weight, rows):
        location_model, location = fit_parameter(data, _GAMMA, rows)

    root_scale_model, root_scale = _fit_root_scale(replace(data, y=y - location), rows)
    distributions = RowDistributions(
        prediction=inputs.prediction,
        nonzero_probability=probability,
        location=location,
        scale=root_scale**2,
    )
    residuals = ResidualDistribution(
        probabilities=_RESIDUAL_PROBABILITIES,
        quantiles=_compute_quantiles((y - location) / distributions.scale, data.weight),
        is_non_negative=is_non_negative,
        integer_tolerance=_select_integer_tolerance(y, scorer.targets[0].task),
    )
    return IntervalModel(
        min_magnitudes=min_magnitudes,
        nonzero_probability=probability_model,
        location=location_model,
        root_scale=root_scale_model,
        residuals=residuals,
        miscoverage=_find_miscoverage(residuals, distributions, scorer, level),
    )


def _find_min_magnitude(magnitudes: np.ndarray) -> float:
    positive = magnitudes[magnitudes > 0]
    return float(np.quantile(positive, _MIN_MAGNITUDE_QUANTILE)) if len(positive) else 1.0


def _assign_folds(group_ids: np.ndarray, seed: int) -> np.ndarray:
    """Return a random cross-fitting fold for each row, which the rows of a group share."""
    distinct_ids, group_indices = np.unique(group_ids, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct_ids))[group_indices] % FOLD_COUNT


def _fit_mean(
    data: LabelledData, objective: Objective, rows: CrossFittingRows
) -> tuple[ParameterModel | float, np.ndarray]:
    """Return the result of `fit_parameter`, or with too few rows for it, the mean label."""
    if can_cross_fit(data.weight, rows):
        return fit_parameter(data, objective, rows)
    mean = float(np.average(data.y, weights=data.weight))
    return mean, np.full(len(data), mean)


def _fit_root_scale(
    errors: LabelledData, rows: CrossFittingRows
) -> tuple[ParameterModel | float, np.ndarray]:
    """Model the square root of the absolute errors, which outliers affect less than the errors."""
    root_errors = np.sqrt(np.abs(errors.y))
    if not root_errors @ errors.weight:
        return 1.0, np.ones(len(errors))
    min_label = _MIN_RELATIVE_ROOT_ERROR * np.average(root_errors, weights=errors.weight)
    return _fit_mean(replace(errors, y=np.maximum(root_errors, min_label)), _GAMMA, rows)


def _compute_quantiles(residuals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    is_used = weight > 0
    if not is_used.any():
        return np.zeros(len(_RESIDUAL_PROBABILITIES))
    return np.quantile(
        residuals[is_used], _RESIDUAL_PROBABILITIES, weights=weight[is_used], method="inverted_cdf"
    )


def _select_integer_tolerance(y: np.ndarray, task: str) -> float | None:
    if (y != y.round()).any():
        return None
    if task == "count":
        return _COUNT_TOLERANCE
    return _DISCRETE_TOLERANCE if len(np.unique(y)) <= _MAX_DISCRETE_VALUE_COUNT else None


def _find_miscoverage(
    residuals: ResidualDistribution, distributions: RowDistributions, scorer: Scorer, level: float
) -> float:
    """Return the largest nominal miscoverage at which the bounds cover `level` of the labels.

    It is at most 1 − `level`. Otherwise the zeros of a mostly-zero amount would provide the whole
    coverage, and the rows that are likely to be non-zero would get too little.
    """
    (y,) = scorer.truths
    # The conformal correction counts the new row as one more that is not covered.
    required_weight = level * (scorer.weight.sum() + scorer.weight.sum() / max(1, len(y)))

    def has_coverage(miscoverage: float) -> bool:
        lower, upper = residuals.compute_bounds(distributions, miscoverage)
        return bool(scorer.weight @ ((lower <= y) & (y <= upper)) >= required_weight)

    lower_miscoverage = 0.0
    upper_miscoverage = 1 - level
    if has_coverage(upper_miscoverage):
        return upper_miscoverage
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (lower_miscoverage + upper_miscoverage) / 2
        if has_coverage(middle):
            lower_miscoverage = middle
        else:
            upper_miscoverage = middle
    return lower_miscoverage
