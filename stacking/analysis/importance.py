"""Feature importance and partial dependence of a stage."""

from collections import defaultdict

import numpy as np
import polars as pl

from stacking.stacks.model import Model
from stacking.tables.matrix import FeatureMatrix

_IMPORTANCE_ROW_COUNT = 200
_IMPORTANCE_FOLD_COUNT = 2
# Keeps a ranking when the only members that measure importance have a blend weight of 0.
_MEMBER_WEIGHT_OFFSET = 1e-6
_GRID_ROW_COUNT = 5000
_DEPENDENCE_ROW_COUNT = 100
_MAX_GRID_SIZE = 12
_MIN_QUANTILE_GRID_SIZE = 3
_MAX_LEVEL_COUNT = 8


def get_evenly_spaced_indices(length: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` indices from 0 to `length` − 1.

    >>> get_evenly_spaced_indices(11, 3).tolist()
    [0, 5, 10]
    """
    return np.linspace(0, length - 1, min(max_count, length)).astype(int)


def compute_feature_importance(model: Model, stage_name: str) -> pl.DataFrame:
    """Return each column's fraction of the importance in the first two outer folds, largest first.

    Members count by their blend weights, and those without `compute_importance` are skipped. A
    derived feature's importance is divided equally among its source columns.
    """
    inputs = _sample_stage_inputs(model, stage_name, _IMPORTANCE_ROW_COUNT)
    first_sources = {column.name: column.sources[0] for column in model.columns if column.sources}
    totals: dict[str, float] = defaultdict(float)
    for fold_state in model.fold_states[:_IMPORTANCE_FOLD_COUNT]:
        state = fold_state[stage_name]
        x = state.transform(inputs)
        members = zip(state.models, state.member_sizes, state.member_weights, strict=True)
        for member, size, weight in members:
            if member is None or not hasattr(member, "compute_importance"):
                continue
            importance = member.compute_importance(x, size)
            fractions = importance / (importance.sum() or 1)
            for column, fraction in zip(x.columns, fractions, strict=False):
                source_names = [
                    first_sources.get(name, name) for name in column.sources or (column.name,)
                ]
                for name in source_names:
                    totals[name] += (weight + _MEMBER_WEIGHT_OFFSET) * fraction / len(source_names)
    schema = {"column": pl.String, "share": pl.Float64}
    return (
        pl.DataFrame(list(totals.items()), schema, orient="row")
        .filter(pl.col("share") > 0)
        .with_columns(pl.col("share") / pl.col("share").sum())
        .sort("share", descending=True, maintain_order=True)
    )


def compute_partial_dependence(
    model: Model, stage_name: str, column_name: str
) -> tuple[list[float] | list[str], np.ndarray]:
    """Return a grid of a column's values, and the first outer fold's mean prediction at each.

    The means have one row per value, and one column per class if the stage is multiclass.
    """
    x = _sample_stage_inputs(model, stage_name, _GRID_ROW_COUNT)
    column_index = x.names.index(column_name)
    levels = x.columns[column_index].levels
    values = x.values[:, column_index]
    observed_values = values[~np.isnan(values)]
    labels: list[float] | list[str]
    if levels is None:
        grid = _build_numeric_grid(observed_values)
        labels = grid.tolist()
    else:
        grid = _select_frequent_codes(observed_values)
        labels = [levels[code] for code in grid]
    sample_indices = get_evenly_spaced_indices(len(x), _DEPENDENCE_ROW_COUNT)
    grid_rows = x.take_rows(np.tile(sample_indices, len(grid)))
    grid_rows.values[:, column_index] = np.repeat(grid, len(sample_indices))
    predictions = model.fold_states[0][stage_name].predict(grid_rows)
    return labels, predictions.reshape(len(grid), len(sample_indices), -1).mean(axis=1)


def _sample_stage_inputs(model: Model, stage_name: str, max_row_count: int) -> FeatureMatrix:
    result = model.training_result
    indices = get_evenly_spaced_indices(len(result.predictions), max_row_count)
    return result.get_stage_inputs(stage_name, indices)


def _build_numeric_grid(values: np.ndarray) -> np.ndarray:
    """Return quantiles of `values`, or all distinct values if the quantiles miss rare ones."""
    if not len(values):
        return values
    probabilities = np.linspace(0.02, 0.98, _MAX_GRID_SIZE)
    quantiles = np.unique(np.quantile(values, probabilities, method="lower"))
    distinct_values = np.unique(values)
    if len(quantiles) < _MIN_QUANTILE_GRID_SIZE and len(distinct_values) < _MAX_GRID_SIZE:
        return distinct_values
    return quantiles


def _select_frequent_codes(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes.astype(int))
    level_count = min(_MAX_LEVEL_COUNT, np.count_nonzero(counts))
    return np.sort(np.argsort(-counts, kind="stable")[:level_count])
