"""Prediction intervals in a run: their scores, and their columns in and beside a submission."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from stacking.scoring.coverage import get_bound_names
from stacking.scoring.targets import Target
from stacking.stacks.model import Model
from stacking.tables.column_names import has_column

INTERVALS_NAME = "intervals"


def list_bound_names(targets: Sequence[Target]) -> list[str]:
    """Return the columns that intervals would add for `targets`, unless a target has that name."""
    target_names = [target.name for target in targets]
    numeric_names = [target.name for target in targets if not target.classes]
    bound_names = [name for target_name in numeric_names for name in get_bound_names(target_name)]
    return [name for name in bound_names if name not in target_names]


def find_bound_names(table: pl.DataFrame, targets: Sequence[Target]) -> list[str]:
    """Return the names of the bounds of `targets` that `table` has a column for."""
    return [name for name in list_bound_names(targets) if has_column(table, name)]


def describe_intervals(
    model: Model, holdout_scores: Mapping[str, Mapping[str, float]]
) -> dict[str, Any]:
    """Return the entry `intervals` of scores.json, given the holdout's scores by target."""
    records = []
    for record in model.training_result.interval_scores:
        scores = holdout_scores.get(record["target"], {})
        records.append(record | {f"holdout_{key}": value for key, value in scores.items()})
    return {"intervals": records} if records else {}


def build_interval_tables(
    model: Model, test: pl.DataFrame | None, test_predictions: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    """Return the test rows' predictions and bounds by file name, if a sample excludes bounds."""
    sample_format = model.submission_format
    if test is None or test_predictions is None or not (model.stack.interval and sample_format):
        return {}
    if set(list_bound_names(model.targets)) <= set(sample_format.values()):
        return {}
    table = replace(model, submission_format=None).build_submission(test, test_predictions)
    return {INTERVALS_NAME: table}
