"""Which rows a stack trains on, and their folds. Each function also returns notes for the user."""

from dataclasses import replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError, format_values
from stacking.features.expressions import changed
from stacking.scoring.targets import Target
from stacking.splitting.duplicates import (
    assign_key_ids,
    assign_row_ids,
    has_excess_duplicates,
)
from stacking.splitting.folds import EXTRA_FOLD, UNUSED_FOLD, FoldAssignment
from stacking.stacks.config import StackConfig
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import LINE_COLUMN, has_column, match_column_names
from stacking.tables.parsing import ParseOptions
from stacking.tables.schema import Schema
from stacking.tables.validation import get_non_negative_column

_EXTRA_SOURCE_NAME = "The table of extra rows"


def append_extra_rows(
    stack: StackConfig, table: pl.DataFrame, extra: pl.DataFrame, parse_options: ParseOptions
) -> tuple[pl.DataFrame, list[str]]:
    """Return `table` followed by `extra`, which must have no group in common with it."""
    if stack.folds.time:
        raise StackingError(
            f"`extra` cannot be combined with Folds(time={stack.folds.time!r}). "
            "Append the extra rows to the training table, or remove `time` (if it was inferred, "
            "pass --validation random)."
        )
    id_names = set(stack.id_columns) - set(stack.id_features)
    optional_names = {LINE_COLUMN, *id_names, *stack.ignore, *stack.folds.columns}
    required = table.select(name for name in table.columns if name not in optional_names)
    extra = Schema.from_table(required, parse_options).apply(extra, _EXTRA_SOURCE_NAME)
    notes = []
    group_name = stack.folds.group
    if group_name and has_column(extra, group_name):
        extra = match_column_names(
            extra, [group_name], _EXTRA_SOURCE_NAME, "which holds the groups"
        )
        _reject_shared_groups(table[group_name], extra[group_name])
    elif group_name:
        notes.append(
            f"The extra rows have no {group_name!r}, so they are assumed to be of other groups. "
            "If they are not, the score is optimistically biased."
        )
    return pl.concat([table, extra.select(required.columns)], how="diagonal_relaxed"), notes


def select_usable_rows(
    stack: StackConfig, table: pl.DataFrame, targets: tuple[Target, ...]
) -> tuple[np.ndarray, list[str]]:
    """Return the indices of the rows that have a label, a positive weight and positive exposure."""
    missing_labels = [np.isnan(target.encode_labels(table)) for target in targets]
    excluded_masks = {"no label": np.all(missing_labels, axis=0)}
    if stack.exposure:
        exposure = get_non_negative_column(table, stack.exposure, "an exposure")
        excluded_masks["zero exposure"] = exposure == 0
    if stack.weight:
        excluded_masks["zero weight"] = (
            get_non_negative_column(table, stack.weight, "a weight") == 0
        )
    notes = [
        f"{mask.sum():,} row(s) with {reason} are left out of fitting and scoring."
        for reason, mask in excluded_masks.items()
        if mask.any()
    ]
    rows = np.flatnonzero(~np.any(list(excluded_masks.values()), axis=0))
    if not len(rows):
        raise StackingError(" ".join(["No row is left to train on.", *notes]))
    return rows, notes


def assign_folds(
    stack: StackConfig,
    table: pl.DataFrame,
    features: pl.DataFrame,
    *,
    target: Target,
    main_row_count: int,
    seed: int,
) -> tuple[FoldAssignment, list[str]]:
    """Assign the first `main_row_count` rows to folds, and mark the others as extra rows."""
    main_table = table.head(main_row_count)
    strata = _compute_strata(main_table, target)
    main_features = features.head(main_row_count)
    assignment, notes = stack.folds.assign_rows(main_table, main_features, strata, seed)
    extra_count = len(table) - main_row_count
    if not extra_count:
        return assignment, notes

    extra_folds = np.full(extra_count, EXTRA_FOLD)
    if stack.folds.copies is not False:
        row_ids = assign_row_ids(features)
        if stack.folds.copies or has_excess_duplicates(features, row_ids):
            extra_folds[np.isin(row_ids[main_row_count:], row_ids[:main_row_count])] = UNUSED_FOLD
    for key in stack.folds.duplicate_keys:
        key_ids = assign_key_ids(table.select(key))
        extra_folds[np.isin(key_ids[main_row_count:], key_ids[:main_row_count])] = UNUSED_FOLD
    notes.append(
        f"{(extra_folds == EXTRA_FOLD).sum():,} extra row(s) are fitted on but never scored. "
        f"{(extra_folds == UNUSED_FOLD).sum():,} more duplicate a scored row, and are left out."
    )
    assignment = replace(
        assignment,
        fold=np.concatenate([assignment.fold, extra_folds]),
        group_ids=_append_new_ids(assignment.group_ids, extra_count),
        inner_group_ids=_append_new_ids(assignment.inner_group_ids, extra_count),
    )
    return assignment, notes


def _reject_shared_groups(groups: pl.Series, extra_groups: pl.Series) -> None:
    shared_groups = set(normalise_categories(groups)) & set(normalise_categories(extra_groups))
    if shared_groups := shared_groups - {None}:
        raise StackingError(
            f"The extra rows and the table share {groups.name} "
            f"{format_values(sorted(shared_groups))}, which would leak into the score. "
            "Remove those from the extra rows."
        )


def _compute_strata(table: pl.DataFrame, target: Target) -> np.ndarray:
    """Return what folds are balanced on: whether a value changes, the class, or the sign."""
    if target.current:
        is_changed = changed(target.name, target.current).fill_null(False)
        return table.select(is_changed.cast(pl.Float64)).to_series().to_numpy()
    y = np.nan_to_num(target.encode_labels(table))
    return y if target.classes else np.sign(y)


def _append_new_ids(ids: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([ids, ids.max() + 1 + np.arange(count)])
