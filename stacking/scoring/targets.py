"""Targets: their tasks and classes, and the metrics that suit them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.core.limits import MAX_CLASS_COUNT
from stacking.scoring.integer_targets import (
    has_arbitrary_gaps,
    has_count_distribution,
    has_repeated_codes,
    is_named_like_class,
)
from stacking.scoring.metrics import Metric
from stacking.scoring.objectives import Objective, describe_invalid_signs
from stacking.serialization.registry import storable
from stacking.tables.categories import (
    encode_categories,
    get_sorted_categories,
    normalise_categories,
)
from stacking.tables.validation import get_numeric_column

TASKS = ("binary", "multiclass", "regression", "count", "amount", "change")
CLASS_TASKS = ("binary", "multiclass", "change")
# An integer target with more distinct values is not inferred to be multiclass.
MAX_INFERRED_CLASS_COUNT = 20
# Non-negative integers are counts, not amounts, if the median of the positive ones is at most this.
MAX_MEDIAN_COUNT = 10


@storable
@dataclass(frozen=True)
class Target:
    """A column that a stack predicts.

    `classes` holds the normalised class names, and `labels` the same classes as the training table
    has them. The second class of a binary target is the positive one. `current` names the column
    with the current value, if the task is "change".
    """

    name: str
    task: str
    classes: tuple[str, ...] = ()
    labels: tuple[Any, ...] = ()
    current: str | None = None

    @property
    def class_columns(self) -> list[str]:
        """The column name of each class's probability in output files."""
        return [f"{self.name}_{class_name}" for class_name in self.classes]

    def encode_labels(self, table: pl.DataFrame, source_name: str = "The table") -> np.ndarray:
        """Return the labels in `table` as values or class codes, with NaN for missing ones."""
        if self.classes:
            return encode_categories(table[self.name], self.classes)
        return get_numeric_column(table, self.name, source_name)

    def decode_labels(self, label_column: pl.Series) -> pl.Series:
        """Convert an enum column of classes to the dtype and values of the training table."""
        return pl.Series(label_column.name, self.labels).gather(label_column.to_physical())


def infer_task(
    values: pl.Series,
    metric: Metric | None = None,
    has_exposure: bool = False,
    prefers_classes: bool = False,
) -> str:
    """Infer a target's task from the metric and the exposure first, and then from its `values`.

    With `prefers_classes`, a few integers are classes even if they are distributed like counts.
    """
    values = values.drop_nulls()
    distinct_count = values.n_unique()
    if distinct_count <= MAX_INFERRED_CLASS_COUNT:
        distinct_count = len(get_sorted_categories(values))
    class_task = "binary" if distinct_count <= 2 else "multiclass"
    has_regression_loss = metric is not None and metric.is_regression_loss
    if not values.dtype.is_numeric() and not has_regression_loss:
        return class_task
    if metric and metric.reads != "value":
        return class_task

    y = get_numeric_column(values.to_frame(), values.name)
    if metric and metric.default_task:
        return metric.default_task
    is_integer = bool((y == y.round()).all())
    is_count = is_integer and _has_count_range(y)
    if has_exposure:
        return "count" if is_count else "amount"
    if distinct_count <= 2:
        return "regression" if has_regression_loss else "binary"
    if np.mean(y == 0) >= 0.5:
        if not is_count:
            return "amount"
        if _has_rare_maximum(y):
            return "count"
    if metric is not None or not is_integer or distinct_count > MAX_CLASS_COUNT:
        return "regression"
    if is_named_like_class(values.name) and has_repeated_codes(y):
        return "multiclass"
    if distinct_count > MAX_INFERRED_CLASS_COUNT:
        return "regression"
    if is_count and not prefers_classes and has_count_distribution(y):
        return "count"
    return "multiclass" if distinct_count <= len(y) / 10 else "regression"


def _has_count_range(y: np.ndarray) -> bool:
    """Return whether `y` is non-negative, and its positive values are typically small."""
    if y.min() < 0:
        return False
    return bool(y.mean() == 0 or np.median(y[y > 0]) <= MAX_MEDIAN_COUNT)


def _has_rare_maximum(y: np.ndarray) -> bool:
    """Return whether the largest value is rare, as it is for counts but not for class codes."""
    maximum_fraction = np.mean(y == y.max())
    return bool(maximum_fraction < 0.01 and np.mean(y == 1) >= maximum_fraction)


def describe_targets(
    table: pl.DataFrame,
    names: Sequence[str],
    *,
    task: str | None = None,
    metric: Metric | None = None,
    has_exposure: bool = False,
    current: Mapping[str, str] | None = None,
    prefers_classes: bool = False,
) -> tuple[Target, ...]:
    """Determine the task and classes of each target, and reject those that cannot be scored.

    `current` maps each target to the column with its current value, and implies the task "change".
    """
    current = current or {}
    if task is not None:
        _check_task(task, has_current=bool(current))
    for name in names:
        _check_not_constant(table[name])
    if current:
        task = "change"
    tasks = (
        [task] * len(names)
        if task
        else _infer_tasks(table, names, metric, has_exposure, prefers_classes)
    )
    targets = tuple(
        _describe_target(table, name, target_task, current.get(name))
        for name, target_task in zip(names, tasks, strict=True)
    )
    for target in targets:
        if metric:
            check_metric(target, table, metric)
        if metric and metric.top_k:
            _check_labels_without_spaces(target, metric)
        conflicting_names = set(target.class_columns) & set(names)
        if target.task == "multiclass" and conflicting_names:
            raise StackingError(
                f"The target {format_values(conflicting_names)} has the name of a class "
                f"probability column of {target.name!r}. Rename it."
            )
    return targets


def _check_task(task: str, has_current: bool) -> None:
    if task not in TASKS:
        raise StackingError(f"There is no task {task!r}. Use one of {', '.join(TASKS)}.")
    if task == "change" and not has_current:
        raise StackingError(
            "The task 'change' needs `current`, the column with each target's current value. "
            "Pass it, or choose another task."
        )
    if task != "change" and has_current:
        raise StackingError(
            f"`current` needs the task 'change', but `task` is {task!r}. Remove one of the two."
        )


def _check_not_constant(column: pl.Series) -> None:
    values = column.drop_nulls()
    if values.n_unique() < 2:
        content = f"only the value {values[0]!r}" if len(values) else "no values"
        raise StackingError(
            f"The target {column.name!r} has {content}, so there is nothing to learn. "
            "Choose a target with at least two distinct values."
        )


def _infer_tasks(
    table: pl.DataFrame,
    names: Sequence[str],
    metric: Metric | None,
    has_exposure: bool,
    prefers_classes: bool,
) -> list[str]:
    """Infer the task of each target, such that one metric can score all of them."""
    tasks = [infer_task(table[name], metric, has_exposure, prefers_classes) for name in names]
    if "count" in tasks and any(task in CLASS_TASKS for task in tasks):
        tasks = [
            infer_task(table[name], metric, has_exposure, prefers_classes=True) for name in names
        ]
    for name, task in zip(names, tasks, strict=True):
        if task == "regression" and metric is None:
            _check_not_class_codes(table[name])
    is_classification = [task in CLASS_TASKS for task in tasks]
    if all(is_classification) or not any(is_classification):
        return tasks
    if not all(table[name].dtype.is_numeric() for name in names):
        raise StackingError(
            f"The targets {format_values(names)} mix classes and numbers, which share no metric. "
            "Fit them in separate runs."
        )
    return ["regression" if task in CLASS_TASKS else task for task in tasks]


def _check_not_class_codes(column: pl.Series) -> None:
    """Reject integers such as 101, 205 and 310, which may be classes as well as quantities."""
    distinct_count = column.drop_nulls().n_unique()
    if distinct_count > MAX_CLASS_COUNT:
        return
    y = get_numeric_column(column.drop_nulls().to_frame(), column.name)
    if has_repeated_codes(y) and has_arbitrary_gaps(y):
        examples = format_values(np.unique(y).astype(np.int64).tolist(), 3)
        raise StackingError(
            f"The target {column.name!r} has {distinct_count} repeated integers with gaps "
            f"({examples}), which may be class codes or quantities. Pass --task multiclass or "
            "--task regression (`task` in Python), or a --metric."
        )


def _check_labels_without_spaces(target: Target, metric: Metric) -> None:
    spaced_labels = [label for label in target.classes if re.search(r"\s", label)]
    if spaced_labels:
        raise StackingError(
            f"The metric {metric.name} lists labels separated by spaces, but {target.name!r} has "
            f"{format_values(spaced_labels, 3)}. Replace the spaces in the labels with "
            "underscores, or choose another metric."
        )


def _describe_target(table: pl.DataFrame, name: str, task: str, current: str | None) -> Target:
    if task not in CLASS_TASKS:
        objective = Objective.from_name("poisson" if task == "count" else "regression")
        objective.check_labels(get_numeric_column(table, name), f"Column {name!r}")
        return Target(name, task)
    if current:
        labels_by_class = _get_change_classes(table[name], table[current])
    else:
        labels_by_class = get_sorted_categories(table[name])
    classes = tuple(labels_by_class)
    _check_classes(name, task, classes)
    return Target(name, task, classes, labels=tuple(labels_by_class.values()), current=current)


def _get_change_classes(target_column: pl.Series, current_column: pl.Series) -> dict[str, Any]:
    """Return the labels by class, including classes that occur only in `current_column`."""
    target_classes = get_sorted_categories(target_column)
    current_classes = get_sorted_categories(current_column)
    if not current_classes.keys() & target_classes.keys():
        raise StackingError(
            f"The `current` column {current_column.name!r} holds "
            f"{format_values(current_classes, 3)}, but its target {target_column.name!r} holds "
            f"{format_values(target_classes, 3)}. Use the target's values in both."
        )
    if current_classes.keys() <= target_classes.keys():
        return target_classes
    columns = [target_column, current_column]
    if target_column.dtype != current_column.dtype:
        columns = [normalise_categories(column) for column in columns]
    return get_sorted_categories(pl.concat(columns))


def _check_classes(name: str, task: str, classes: Sequence[str]) -> None:
    """Reject the wrong number of classes, and class names that differ only in case."""
    if len(classes) > MAX_CLASS_COUNT or (task == "binary" and len(classes) != 2):
        allowed_count = "2" if task == "binary" else f"up to {MAX_CLASS_COUNT}"
        raise StackingError(
            f"The target {name!r} has {len(classes):,} classes ({format_values(classes, 3)}), but "
            f"a {task} task takes {allowed_count}. Choose another target or task."
        )
    folded_names = [class_name.casefold() for class_name in classes]
    duplicates = [
        class_name
        for class_name in classes
        if len(class_name) > 1 and folded_names.count(class_name.casefold()) > 1
    ]
    if duplicates:
        raise StackingError(
            f"The target {name!r} spells a class in several ways: {format_values(duplicates)}. "
            "Use one spelling."
        )


def check_metric(target: Target, table: pl.DataFrame, metric: Metric) -> None:
    """Reject a `metric` that is undefined for the task of `target` or for its labels in `table`."""
    lacks_two_classes = metric.needs_two_classes and len(target.classes) != 2
    if lacks_two_classes or not metric.supports_task(target.task):
        raise StackingError(
            f"The metric {metric.name} does not suit {target.name!r}, whose task is {target.task}. "
            "Choose another metric or task."
        )
    if metric.is_relative:
        _check_non_zero_labels(target, table, metric)
    if target.classes or metric.target_domain == "real":
        return
    y = target.encode_labels(table)
    if invalid_values := describe_invalid_signs(y, allow_zero=metric.target_domain != "positive"):
        raise StackingError(
            f"The target {target.name!r} has {invalid_values}, for which "
            f"the metric {metric.name} is not defined. Use tweedie or rmse."
        )


def _check_non_zero_labels(target: Target, table: pl.DataFrame, metric: Metric) -> None:
    if zero_count := int((target.encode_labels(table) == 0).sum()):
        raise StackingError(
            f"The target {target.name!r} is 0 in {zero_count:,} row(s), and the metric "
            f"{metric.name} divides by it. Use mae or rmsle, or remove those rows."
        )


def get_default_metric(targets: Sequence[Target], table: pl.DataFrame) -> str:
    """Return the name of the metric that scores `targets` if the user names none."""
    tasks = {target.task for target in targets}
    if tasks == {"change"}:
        return "accuracy" if len(targets) == 1 else "exact_match"
    if tasks <= {"binary", "multiclass"}:
        return "log_loss"
    if tasks == {"count"}:
        return "poisson"
    # A deviance treats negative amounts as 0, which is acceptable only if their total is small.
    if tasks <= {"count", "amount"} and all(
        _has_small_negative_total(target.encode_labels(table)) for target in targets
    ):
        return "tweedie"
    return "rmse"


def _has_small_negative_total(y: np.ndarray) -> bool:
    return bool(-y[y < 0].sum() < y[y > 0].sum() / 10)
