"""The tables in `members/`: the folds, and each member's out-of-fold and test predictions."""

from collections.abc import Sequence

import polars as pl

from stacking.learners.base import get_capabilities
from stacking.scoring.predictions import get_probabilities
from stacking.scoring.targets import Target
from stacking.stacks.model import Model
from stacking.steps.stage import Stage
from stacking.tables.row_ids import pack_ids, select_id_cells, unpack_ids

FINAL_MEMBER = "final"
# A stage whose labels are clipped amounts still counts as a model of the target.
_MIN_UNCHANGED_LABEL_FRACTION = 0.9


def build_member_table(
    ids: pl.Series, targets: Sequence[Target], predictions: Sequence[pl.Series]
) -> pl.DataFrame:
    """Return `ids`, then a column per target, or a TARGET_CLASS column per class."""
    columns = unpack_ids(ids).get_columns()
    for target, prediction in zip(targets, predictions, strict=True):
        if prediction.dtype == pl.Struct:
            probabilities = get_probabilities(prediction, target.classes)
            for name, values in zip(target.class_columns, probabilities.T, strict=True):
                columns.append(pl.Series(name, values))
        else:
            columns.append(prediction.alias(target.name))
    return pl.DataFrame(columns)


def build_member_tables(
    model: Model, test: pl.DataFrame | None, test_predictions: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    """Return the tables of a fit's `members/` directory, by file name without ".csv"."""
    training_result = model.training_result
    column_names = training_result.oof_column_names
    id_names = model.stack.id_columns
    key_names = id_names or [column_names["row"]]
    folds = training_result.oof.select(*key_names, column_names["fold"])
    oof_ids = pack_ids(folds.select(key_names))
    tables = {"folds": folds}
    for member_name, columns in _find_member_columns(model).items():
        oof_columns = [training_result.predictions[name] for name in columns]
        tables[f"{member_name}_oof"] = build_member_table(oof_ids, model.targets, oof_columns)
        if test is None or test_predictions is None:
            continue
        if id_names and set(id_names) <= set(test.columns):
            test_ids = pack_ids(select_id_cells(test, id_names))
        else:
            test_ids = pl.Series(column_names["row"], range(len(test)))
        test_columns = [test_predictions[name] for name in columns]
        tables[f"{member_name}_test"] = build_member_table(test_ids, model.targets, test_columns)
    return tables


def _find_member_columns(model: Model) -> dict[str, list[str]]:
    """Map the final prediction, and each member that predicts the targets, to its columns."""
    if model.stack.changes:
        return {}
    training_result = model.training_result
    member_columns = {
        FINAL_MEMBER: [column.name for column in training_result.scored.raw_predictions]
    }
    stages_by_target = [
        [stage for stage in model.stack.stages if _predicts_target(stage, target, model)]
        for target in model.targets
    ]
    for level, stages in enumerate(zip(*stages_by_target, strict=False), start=1):
        suffix = "" if level == 1 else f"_stage{level}"
        for member_name in stages[0].members:
            columns = [_get_member_column(stage, member_name) for stage in stages]
            if set(columns) <= set(training_result.predictions.columns):
                member_columns[member_name + suffix] = columns
    return member_columns


def _get_member_column(stage: Stage, member_name: str) -> str:
    return f"{stage.name}.{member_name}" if len(stage.members) > 1 else stage.name


def _predicts_target(stage: Stage, target: Target, model: Model) -> bool:
    """Return whether `stage` estimates `target` itself on all rows, and not a factor of it."""
    if stage.target_columns != (target.name,):
        return False
    is_baseline = not any(
        get_capabilities(member).uses_features for member in stage.members.values()
    )
    if stage.rows is not None or is_baseline:
        return False
    if isinstance(stage.target, str):
        return True
    outcomes = model.training_result.dataset.outcomes
    stage_labels = outcomes.select(stage.target).to_series()
    if not stage_labels.dtype.is_float():
        return False
    unchanged_count = (stage_labels == outcomes[target.name]).sum()
    return bool(unchanged_count > _MIN_UNCHANGED_LABEL_FRACTION * len(outcomes))
