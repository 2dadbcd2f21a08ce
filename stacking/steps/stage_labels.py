"""A stage's objective, labels and sample weights, derived from the outcome columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.core.limits import MAX_CLASS_COUNT
from stacking.scoring.objectives import Objective
from stacking.tables.categories import encode_categories, get_sorted_categories
from stacking.tables.validation import evaluate_row_wise, get_numeric_column


def infer_stage_objective(
    stage_name: str, target_values: pl.Series, objective_name: str | None, has_exposure: bool
) -> Objective:
    """Return the objective `objective_name`, or the one that the values imply, with its classes."""
    classes = _find_classes(target_values, objective_name)
    if objective_name is None:
        objective_name = _infer_objective_name(target_values, len(classes), has_exposure)
    objective = Objective.from_name(objective_name)
    if not objective.is_classification:
        return objective
    if len(classes) > MAX_CLASS_COUNT or (objective.kind == "binary" and len(classes) != 2):
        raise StackingError(
            f"Stage {stage_name!r} is {objective.kind}, but its target has "
            f"{target_values.drop_nulls().n_unique():,} values. Check its `target` and `objective`."
        )
    return replace(objective, classes=classes)


def build_stage_labels(
    stage_name: str,
    table: pl.DataFrame,
    objective: Objective,
    *,
    target: str | pl.Expr,
    weight_factors: Sequence[str | pl.Expr],
    exposure_name: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's label and sample weight. A row that is not trained on has 0 for both.

    With an exposure, the label is a rate and the weight is multiplied by the exposure.
    """
    target_description = f"The target of stage {stage_name!r}"
    values = evaluate_row_wise(table, target, target_description)
    if objective.is_classification:
        y = encode_categories(values, objective.classes)
    else:
        y = get_numeric_column(values.to_frame(), values.name)
    weight = np.where(np.isnan(y), 0.0, compute_row_weights(stage_name, table, weight_factors))
    if exposure_name:
        exposure = np.nan_to_num(get_numeric_column(table, exposure_name))
        y = y / np.where(exposure > 0, exposure, 1)
        weight = weight * np.maximum(exposure, 0)
    objective.check_labels(y[weight > 0], target_description)
    return np.where(weight > 0, y, 0), weight


def compute_row_weights(
    stage_name: str, table: pl.DataFrame, weight_factors: Sequence[str | pl.Expr]
) -> np.ndarray:
    """Return the product of a stage's `rows` and `weight`. A missing value counts as 0."""
    weight = np.ones(len(table))
    for factor in weight_factors:
        column = evaluate_row_wise(table, factor, f"`rows` or `weight` of stage {stage_name!r}")
        weight *= column.cast(pl.Float64).fill_null(0).to_numpy()
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise StackingError(
            f"Stage {stage_name!r} has negative or infinite weights. Correct its `weight`."
        )
    return weight


def _find_classes(values: pl.Series, objective_name: str | None) -> tuple[str, ...]:
    """Return the classes of `values`, or none for numbers with more than two distinct values."""
    if values.dtype == pl.Boolean:
        return ("false", "true") if values.count() else ()
    is_numeric = values.dtype.is_numeric()
    if is_numeric and values.drop_nulls().n_unique() > 2 and objective_name != "multiclass":
        return ()
    classes = tuple(get_sorted_categories(values))
    if is_numeric and classes and set(classes) <= {"0", "1"}:
        return ("0", "1")
    return classes


def _infer_objective_name(values: pl.Series, class_count: int, has_exposure: bool) -> str:
    if values.dtype == pl.String and class_count != 2:
        return "multiclass"
    if has_exposure:
        return "poisson"
    return "binary" if class_count == 2 else "regression"
