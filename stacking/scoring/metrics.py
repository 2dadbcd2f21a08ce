"""Converting a `metric` setting, which may be a name or a function, to a `Metric`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np

from stacking.core.errors import StackingError
from stacking.scoring.builtin_metrics import find_builtin_metric, get_builtin_metric
from stacking.scoring.metric import Metric, MetricFunction
from stacking.scoring.objectives import EPSILON

type MetricLike = str | Metric | Callable[..., float]

# The built-in metric that has the same optimal prediction as each function of scikit-learn.
_BUILTIN_NAMES_BY_FUNCTION = {
    "mean_absolute_error": "mae",
    "median_absolute_error": "mae",
    "mean_squared_log_error": "rmsle",
    "root_mean_squared_log_error": "rmsle",
    "mean_poisson_deviance": "poisson",
    "mean_gamma_deviance": "gamma",
}
_KEYWORD_FIELDS = tuple(field for field in fields(Metric) if field.kw_only)


def get_metric(metric: MetricLike) -> Metric:
    """Return the `Metric` that a `metric` setting stands for.

    Parameters
    ----------
    metric
        A built-in name, a scorer name of scikit-learn, a `Metric`, or a function
        `function(y_true, y_pred)` in the style of scikit-learn.
    """
    if isinstance(metric, Metric):
        return _inherit_builtin_properties(metric)
    if callable(metric):
        return _inherit_builtin_properties(_wrap_function(metric))
    return get_builtin_metric(metric)


def _inherit_builtin_properties(metric: Metric) -> Metric:
    """Copy the keyword-only fields of the built-in metric of the same name, unless any is set.

    A user's own implementation of `rmsle` or `qwk` thereby gets the same objective and decision.
    """
    if any(getattr(metric, field.name) != field.default for field in _KEYWORD_FIELDS):
        return metric
    try:
        builtin = find_builtin_metric(_BUILTIN_NAMES_BY_FUNCTION.get(metric.name, metric.name))
    except StackingError:  # A user's metric may be called "cost", without parameters.
        return metric
    # A user's own percentage error may accept the label 0, which `is_relative` would reject.
    if builtin is None or builtin is metric or builtin.is_relative:
        return metric
    properties = {field.name: getattr(builtin, field.name) for field in _KEYWORD_FIELDS}
    return replace(metric, **properties)


def _wrap_function(function: Callable[..., float]) -> Metric:
    """Wrap `function`, inferring its direction and its input from calls on four rows."""
    name = getattr(function, "__name__", "metric")
    # A function of labels rejects the fractional predictions of the first attempt, and a function
    # of positive values rejects the zeros of the first two.
    for smallest_label, error in ((0, 0.1), (0, 0.0), (1, 0.1)):
        classes = np.array([0.0, 1.0, 0.0, 1.0])
        y_true = smallest_label + classes
        try:
            correct_score = function(y_true, smallest_label + np.abs(classes - error))
            incorrect_score = function(y_true, smallest_label + np.abs(1 - classes - error))
        except ValueError, IndexError:
            continue
        # Unlike `!=`, this is false for NaN.
        if correct_score > incorrect_score or correct_score < incorrect_score:
            return Metric(
                name,
                _build_weighted_function(
                    function,
                    clips_predictions=error > 0 and _rejects_negative_predictions(function),
                ),
                higher_is_better=bool(correct_score > incorrect_score),
                reads="value" if error else "label",
            )
    raise StackingError(
        f"Cannot infer whether a higher value of the metric {name!r} is better. Pass "
        "Metric(name, function, higher_is_better=...) instead."
    )


def _rejects_negative_predictions(function: Callable[..., float]) -> bool:
    """Return whether `function` accepts positive values, but no negative predictions."""
    y_true = np.array([1.5, 2.5, 3.5, 4.5])
    accepted_signs = []
    for sign in (1, -1):
        with suppress(ValueError, IndexError), np.errstate(all="ignore"):
            if np.isfinite(function(y_true, sign * y_true[::-1])):
                accepted_signs.append(sign)
    return accepted_signs == [1]


def _build_weighted_function(
    function: Callable[..., float], clips_predictions: bool
) -> MetricFunction:
    """Pass non-uniform weights as `sample_weight`, and clip as the built-in deviances do."""

    def compute_weighted_score(y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray) -> float:
        if clips_predictions:
            y_pred = np.maximum(y_pred, EPSILON)
        if np.ptp(weight) > 0:
            return function(y_true, y_pred, sample_weight=weight)
        return function(y_true, y_pred)

    return compute_weighted_score
