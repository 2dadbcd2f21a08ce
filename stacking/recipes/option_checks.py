"""Validation of the column roles and the options of an automatic stack."""

import re
from collections.abc import Sequence

import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.recipes.options import AutoOptions, ColumnRoles
from stacking.scoring.metrics import get_metric
from stacking.scoring.targets import Target
from stacking.tables.validation import get_numeric_column


def check_roles(roles: ColumnRoles, reserved_columns: Sequence[str]) -> None:
    if not roles.targets:
        raise StackingError("`target` is empty. Name the column to predict, with --target.")
    if roles.current and len(roles.current) != len(roles.targets):
        raise StackingError(
            f"`target` has {len(roles.targets)} column(s), but `current` has {len(roles.current)}. "
            "Pass one current column for each target, in the same order."
        )
    non_features = [*reserved_columns, *roles.ignore]
    named_columns = [*non_features, *roles.ids, *roles.required_features]
    conflicts = [name for name in roles.targets if named_columns.count(name) > 1]
    conflicts += [name for name in roles.required_features if name in non_features]
    conflicts += [name for name in roles.text if name in (*roles.categorical, *roles.current)]
    string_columns = [*roles.text, *roles.categorical]
    conflicts += [name for name in roles.monotone_columns if name in string_columns]
    if conflicts:
        raise StackingError(f"Column {conflicts[0]!r} has two roles. Remove one of them.")


def check_options(
    table: pl.DataFrame, targets: Sequence[Target], roles: ColumnRoles, options: AutoOptions
) -> None:
    tasks = [target.task for target in targets]
    if (roles.count or options.cap is not None) and tasks not in (["amount"], ["count"]):
        raise StackingError(
            "`count` and `cap` need one target that is an amount or a count, but the targets are "
            f"{format_values(tasks)}. Remove them, or change `target` or `task`."
        )
    if options.cap is not None and not options.cap > 0:
        raise StackingError(f"`cap` is {options.cap}. Pass an amount above 0.")
    if roles.exposure and targets[0].classes:
        raise StackingError(
            f"`exposure` is {roles.exposure!r}, but the task is {tasks[0]}. Remove it, or predict "
            "a count or an amount."
        )
    if roles.monotone_columns and ("multiclass" in tasks or "change" in tasks):
        raise StackingError(
            "Only numeric and binary targets can be monotone. Remove "
            f"{format_values(roles.monotone_columns)} from `rising` and `falling`."
        )
    if options.metric and get_metric(options.metric).decision == "cut_points":
        for target in targets:
            _check_class_order(target)
    if roles.count and (get_numeric_column(table, roles.count) < 0).any():
        raise StackingError(f"`count` column {roles.count!r} has negative values. Correct them.")


def _check_class_order(target: Target) -> None:
    """Reject labels whose sort order may differ from their rank, such as "high" and "low"."""
    is_sortable = all(len(label) == 1 or re.search(r"\d", label) for label in target.classes)
    if len(target.classes) > 2 and not is_sortable:
        raise StackingError(
            f"The metric qwk needs ordered classes, but {target.name!r} has "
            f"{format_values(target.classes)}. Number the labels, as in '1 low' and '2 medium'."
        )
