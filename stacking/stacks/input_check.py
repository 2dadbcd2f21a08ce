"""Warnings on new rows, and whether the predictions depend on their unusable columns."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.inference.input_profile import QUANTILE_COUNT, InputProfile, describe_deviations
from stacking.scoring.predictions import to_output_matrix
from stacking.scoring.targets import Target
from stacking.tables.batches import Batches, take_first_rows
from stacking.tables.categories import normalise_categories
from stacking.tables.matrix import ColumnSpec

# Columns matter if their values move the predictions by this fraction of the predictions' variance.
_MIN_VARIANCE_FRACTION = 0.05
_MAX_PROBE_ROW_COUNT = 1000


def to_prediction_matrix(columns: Sequence[pl.Series], targets: Sequence[Target]) -> np.ndarray:
    """Stack the targets' raw predictions as numbers. Labels are one-hot encoded."""
    blocks = list(map(to_output_matrix, columns, targets, strict=True))
    return np.nan_to_num(np.hstack(blocks).astype(np.float64))


def check_input_batches(
    batches: Batches,
    *,
    profile: InputProfile,
    model_columns: Sequence[ColumnSpec],
    text_columns: Sequence[str],
    predict_matrix: Callable[[pl.DataFrame], np.ndarray],
    allow_unusable: bool,
) -> list[str]:
    """Return warnings on prepared `batches`. Raise if the predictions need an unusable column."""
    deviations = profile.find_batch_deviations(batches, model_columns)
    unusable = [deviation for deviation in deviations if deviation.is_unusable]
    if unusable and not allow_unusable:
        rows = take_first_rows(batches, _MAX_PROBE_ROW_COUNT)
        names = [deviation.name for deviation in unusable]
        if len(rows) > 1 and _depends_on_columns(predict_matrix, rows, names, profile):
            descriptions = " ".join(describe_deviations(unusable, model_columns))
            raise StackingError(
                f"{descriptions} The predictions depend on these values. Correct them, or treat "
                "them as missing with --allow-unusable (allow_unusable=True in Python)."
            )
    text_warnings = _describe_empty_text_columns(batches, text_columns)
    return [*describe_deviations(deviations, model_columns), *text_warnings]


def _describe_empty_text_columns(batches: Batches, text_columns: Sequence[str]) -> list[str]:
    """Return a warning for each text column that is empty in all rows, if there are several."""
    empty_names = list(text_columns)
    row_count = 0
    for rows in batches:
        row_count += len(rows)
        empty_names = [
            name
            for name in empty_names
            if name in rows.columns and not normalise_categories(rows[name]).count()
        ]
        if not empty_names:
            break
    if row_count == 1:
        return []
    return [f"Column {name!r} is empty in all {row_count:,} rows." for name in empty_names]


def _depends_on_columns(
    predict_matrix: Callable[[pl.DataFrame], np.ndarray],
    rows: pl.DataFrame,
    names: Sequence[str],
    profile: InputProfile,
) -> bool:
    """Return whether the predictions for `rows` change if `names` get typical training values."""
    predictions = predict_matrix(rows)
    rng = np.random.default_rng(0)
    squared_changes = []
    for _ in range(math.ceil(QUANTILE_COUNT / len(rows))):
        typical_columns = [
            profile.quantiles[name].gather(rng.integers(QUANTILE_COUNT, size=len(rows)))
            for name in names
        ]
        changes = predict_matrix(rows.with_columns(typical_columns)) - predictions
        squared_changes.append(np.square(changes).sum(axis=1).mean())
    return bool(np.mean(squared_changes) > _MIN_VARIANCE_FRACTION * profile.prediction_variance)
