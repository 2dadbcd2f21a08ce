"""Feature importance and partial dependence as plain tables, which a run can store."""

from collections.abc import Sequence

import polars as pl

from stacking.analysis.importance import compute_partial_dependence
from stacking.stacks.model import Model

_DEFAULT_COLUMN_COUNT = 3
_MAX_CLASS_COUNT = 6
_DEPENDENCE_SCHEMA = {
    "stage": pl.String,
    "column": pl.String,
    "level": pl.String,
    "value": pl.Float64,
    "class": pl.String,
    "mean": pl.Float64,
}


def select_important_features(model: Model, stage_name: str, importance: pl.DataFrame) -> list[str]:
    """Return the first columns of `importance`, except earlier steps and those without values."""
    feature_names = model.fold_states[0][stage_name].feature_names
    features = model.training_result.features
    names = [
        name for name in importance["column"] if name in feature_names and features[name].count()
    ]
    return names[:_DEFAULT_COLUMN_COUNT]


def build_dependence_table(
    model: Model, stage_name: str, column_names: Sequence[str]
) -> pl.DataFrame:
    """Return the stage's mean prediction at each `level` or `value` of each column.

    A multiclass stage has a row for each of its first six classes.
    """
    objective = model.fold_states[0][stage_name].objective
    classes = objective.classes[:_MAX_CLASS_COUNT] if objective.kind == "multiclass" else (None,)
    records = []
    for column_name in column_names:
        grid, means = compute_partial_dependence(model, stage_name, column_name)
        for point, point_means in zip(grid, means.tolist(), strict=True):
            position = {"level": point} if isinstance(point, str) else {"value": point}
            records += [
                {"stage": stage_name, "column": column_name, "class": name, "mean": mean} | position
                for name, mean in zip(classes, point_means, strict=False)
            ]
    return pl.DataFrame(records, _DEPENDENCE_SCHEMA)
