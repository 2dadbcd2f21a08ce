"""The built-in metrics, by name."""

from dataclasses import replace
from functools import partial

import numpy as np

from stacking.core.errors import StackingError
from stacking.scoring import metric_functions as functions
from stacking.scoring.metric import NUMERIC_TASKS, Metric, MetricFunction
from stacking.scoring.objectives import Objective

_SQUARED_ERROR = Objective("regression")
_ABSOLUTE_ERROR = Objective("absolute")
_build_label_metric = partial(Metric, higher_is_better=True, reads="label")


def _build_class_average(
    statistic: functions.ClassStatistic, average: functions.ClassAverage
) -> MetricFunction:
    return partial(functions.compute_class_average, statistic=statistic, average=average)


_FIXED_METRICS = (
    Metric("log_loss", per_row=functions.compute_log_loss, reads="probability", objective="binary"),
    Metric(
        "auc",
        functions.compute_auc,
        higher_is_better=True,
        reads="probability",
        blend_on_ranks=True,
    ),
    Metric(
        "average_precision",
        functions.compute_precision_recall_area,
        higher_is_better=True,
        reads="probability",
        blend_on_ranks=True,
    ),
    Metric("brier", per_row=functions.compute_brier_score, reads="probability"),
    _build_label_metric("accuracy", per_row=np.equal, decision="most_probable"),
    _build_label_metric(
        "exact_match", per_row=np.equal, decision="most_probable", joint_targets=True
    ),
    _build_label_metric("f1", functions.compute_f1),
    _build_label_metric("mcc", functions.compute_mcc),
    _build_label_metric("balanced_accuracy", functions.compute_balanced_accuracy),
    _build_label_metric("qwk", functions.compute_quadratic_kappa, decision="cut_points"),
    _build_label_metric(
        "tpr",
        partial(functions.compute_prediction_rate, true_class=1, predicted_class=1),
        needs_two_classes=True,
    ),
    _build_label_metric(
        "tnr",
        partial(functions.compute_prediction_rate, true_class=0, predicted_class=0),
        needs_two_classes=True,
    ),
    _build_label_metric(
        "fpr",
        partial(functions.compute_prediction_rate, true_class=0, predicted_class=1),
        higher_is_better=False,
        needs_two_classes=True,
    ),
    _build_label_metric("precision", functions.compute_precision, needs_two_classes=True),
    Metric(
        "squared_correlation",
        functions.compute_squared_correlation,
        higher_is_better=True,
        supported_tasks=("binary", *NUMERIC_TASKS),
    ),
    Metric("mse", per_row=_SQUARED_ERROR.compute_loss, objective="regression"),
    Metric("rmse", per_row=_SQUARED_ERROR.compute_loss, root=True, objective="regression"),
    Metric(
        "rmsle",
        per_row=functions.compute_squared_log_error,
        root=True,
        objective="regression",
        log_target=True,
        best_constant=functions.compute_log1p_mean,
        default_task="regression",
        target_domain="non_negative",
    ),
    Metric(
        "mae",
        per_row=_ABSOLUTE_ERROR.compute_loss,
        objective="absolute",
        best_constant=_ABSOLUTE_ERROR.compute_best_constant,
        default_task="regression",
    ),
    Metric(
        "mape",
        per_row=functions.compute_relative_error,
        objective="absolute",
        best_constant=functions.compute_relative_median,
        supported_tasks=NUMERIC_TASKS,
        default_task="regression",
        is_relative=True,
    ),
    Metric(
        "r2",
        functions.compute_r2,
        higher_is_better=True,
        objective="regression",
        supported_tasks=("binary", *NUMERIC_TASKS),
    ),
    Metric(
        "gini",
        functions.compute_normalised_gini,
        higher_is_better=True,
        on_rate=True,
        supported_tasks=("binary", *NUMERIC_TASKS),
    ),
)
_METRICS_BY_NAME = {metric.name: metric for metric in _FIXED_METRICS}
_DEFAULT_TASKS_BY_DEVIANCE = {"poisson": "count", "gamma": "regression", "tweedie": "amount"}
METRIC_NAMES = (*_METRICS_BY_NAME, *_DEFAULT_TASKS_BY_DEVIANCE, "map@K", "cost:MISS:FALSE_ALARM")
# Scorer names of scikit-learn for the metrics above. A loss keeps its positive sign and its name.
_BUILTIN_NAMES_BY_SCORER = {
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "matthews_corrcoef": "mcc",
    "recall": "tpr",
    "f1_micro": "accuracy",
    "precision_micro": "accuracy",
    "recall_micro": "accuracy",
    "recall_weighted": "accuracy",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_squared_log_error": "msle",
    "neg_mean_absolute_error": "mae",
    "neg_median_absolute_error": "median_absolute_error",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_mean_poisson_deviance": "poisson",
    "neg_mean_gamma_deviance": "gamma",
}
# The other scorers of scikit-learn, each as the built-in metric whose properties it has.
_VARIANT_FUNCTIONS: dict[str, tuple[str, MetricFunction]] = {
    "roc_auc_ovr_weighted": ("auc", partial(functions.compute_auc, average="weighted")),
    "roc_auc_ovo": ("auc", partial(functions.compute_one_vs_one_auc, average="macro")),
    "roc_auc_ovo_weighted": ("auc", partial(functions.compute_one_vs_one_auc, average="weighted")),
    "f1_macro": ("f1", functions.compute_macro_f1),
    "f1_weighted": ("f1", _build_class_average("f1", "weighted")),
    "precision_macro": ("f1", _build_class_average("precision", "macro")),
    "precision_weighted": ("f1", _build_class_average("precision", "weighted")),
    "recall_macro": ("f1", _build_class_average("recall", "macro")),
    "jaccard": ("precision", functions.compute_jaccard),
    "jaccard_macro": ("f1", _build_class_average("jaccard", "macro")),
    "jaccard_weighted": ("f1", _build_class_average("jaccard", "weighted")),
    "explained_variance": ("r2", functions.compute_explained_variance),
}
_VARIANTS_BY_NAME = {
    name: replace(_METRICS_BY_NAME[builtin_name], name=name, function=function)
    for name, (builtin_name, function) in _VARIANT_FUNCTIONS.items()
}
_VARIANTS_BY_NAME["msle"] = replace(_METRICS_BY_NAME["rmsle"], name="msle", root=False)
_VARIANTS_BY_NAME["median_absolute_error"] = replace(
    _METRICS_BY_NAME["mae"],
    name="median_absolute_error",
    function=functions.compute_median_error,
    per_row=None,
    supported_tasks=NUMERIC_TASKS,
)
SCORER_NAMES = tuple(sorted([*_BUILTIN_NAMES_BY_SCORER, *_VARIANT_FUNCTIONS]))


def get_builtin_metric(metric: str) -> Metric:
    """Return the metric with a built-in name, or with a scorer name of scikit-learn."""
    name = metric.strip().lower()
    name = _BUILTIN_NAMES_BY_SCORER.get(name, name)
    builtin = _VARIANTS_BY_NAME.get(name) or find_builtin_metric(name)
    if builtin is None:
        raise StackingError(
            f"There is no metric {metric!r}. Use one of {', '.join(METRIC_NAMES)}, or one of these "
            f"scorer names of scikit-learn: {', '.join(SCORER_NAMES)}."
        )
    return builtin


def _parse_costs(metric_name: str) -> tuple[float, float]:
    """Return the costs of a false negative and of a false positive in a name like `cost:5:1`."""
    try:
        costs = [float(text) for text in metric_name.split(":")[1:]]
    except ValueError:
        costs = []
    if len(costs) != 2 or not all(0 < cost < np.inf for cost in costs):
        raise StackingError(
            f"The metric {metric_name!r} needs two positive numbers: the costs of a false negative "
            "and of a false positive. Write --cost 5:1, or metric='cost:5:1'."
        )
    return costs[0], costs[1]


def find_builtin_metric(name: str) -> Metric | None:
    """Return the built-in metric called `name`, which may include parameters, or None."""
    if name in _METRICS_BY_NAME:
        return _METRICS_BY_NAME[name]
    family = name.partition(":")[0]
    if family in _DEFAULT_TASKS_BY_DEVIANCE:
        return _build_deviance_metric(name)
    if family == "cost":
        return _build_cost_metric(_parse_costs(name))
    family, _, top_k_text = name.partition("@")
    if family == "map" and top_k_text.isdecimal() and int(top_k_text) > 0:
        return _build_map_metric(name, int(top_k_text))
    return None


def _build_deviance_metric(name: str) -> Metric:
    objective = Objective.from_name(name)
    return Metric(
        name,
        per_row=objective.compute_loss,
        on_rate=True,
        objective=name,
        is_deviance=True,
        best_constant=functions.compute_non_negative_mean,
        supported_tasks=NUMERIC_TASKS,
        default_task=_DEFAULT_TASKS_BY_DEVIANCE[objective.kind],
        target_domain="positive" if objective.kind == "gamma" else "real",
    )


def _build_cost_metric(costs: tuple[float, float]) -> Metric:
    per_row = partial(functions.compute_misclassification_cost, costs=costs)
    return Metric("cost", per_row=per_row, reads="label", needs_two_classes=True, costs=costs)


def _build_map_metric(name: str, top_k: int) -> Metric:
    per_row = partial(functions.compute_average_precision, top_k=top_k)
    return Metric(name, per_row=per_row, higher_is_better=True, reads="probability", top_k=top_k)
