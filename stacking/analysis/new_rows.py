"""The evaluation of a fitted model on new labelled rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from stacking.analysis.evaluation import (
    Evaluation,
    find_count_outcome,
    find_expected_counts,
    find_recorded_counts,
    select_factor_columns,
)
from stacking.core.errors import StackingError
from stacking.features.base import apply_features
from stacking.scoring.baselines import predict_constant_baseline
from stacking.scoring.results import ScoredPredictions
from stacking.stacks.holdout_scorer import HoldoutScorer
from stacking.stacks.model import Model
from stacking.stacks.submission import get_raw_prediction
from stacking.stacks.time_column import find_time_column
from stacking.tables.column_names import has_column, match_column_names
from stacking.tables.schema import Schema, infer_types
from stacking.tables.validation import get_numeric_column


@dataclass(frozen=True, eq=False, kw_only=True)
class NewRowResult:
    """The evaluation of the scored rows, whose indices in the new table are `row_indices`.

    `table` has their features, outcomes and the predictions of every step.
    """

    evaluation: Evaluation
    row_indices: np.ndarray
    table: pl.DataFrame
    notes: list[str]


def evaluate_new_rows(
    model: Model, rows: pl.DataFrame, source_name: str, factor_names: list[str]
) -> NewRowResult:
    """Predict and score `rows` from `Model.prepare_rows`.

    `factor_names` may include columns of `rows` that the model does not use.
    """
    stack = model.stack
    target_names = list(stack.final_step_by_target)
    rows = match_column_names(rows, target_names, source_name, "which holds the labels")
    holdout = model.build_holdout_scorer(rows)
    indices = holdout.row_indices
    if not len(indices):
        raise StackingError(
            f"{source_name} has no row with a label in {target_names[0]!r} that can be scored. "
            "Pass labelled rows with a positive exposure."
        )
    notes = list(holdout.notes)
    if unscored_count := len(rows) - len(indices):
        notes.append(f"{unscored_count:,} row(s) without a label or an exposure are left out.")

    inputs = rows.select(*model.schema.column_types)
    features = apply_features(stack.features, model.feature_states, inputs)
    predictions = model.predict_steps(rows)
    unused_factor_names = [name for name in factor_names if name not in features.columns]
    rows = match_column_names(rows, unused_factor_names, source_name, "which is a factor")
    other_columns = _parse_other_columns(model, rows, source_name, unused_factor_names)
    table = features.with_columns(*other_columns, *predictions)

    baseline = _find_baseline(model, table, holdout)
    if stack.baseline and baseline is None:
        notes.append(
            f"The baseline {stack.baseline!r} is absent from {source_name} or has missing values, "
            "so the baseline is a constant and there is no double lift chart."
        )
    if stack.folds.time and stack.folds.time not in table.columns:
        notes.append(f"{source_name} lacks the time column {stack.folds.time!r}, so no periods.")
    all_rows = np.arange(len(indices))
    raw_predictions = [get_raw_prediction(stack, name, predictions) for name in target_names]
    scored = ScoredPredictions(
        scorer=holdout.scorer,
        final_predictions=holdout.convert_predictions(model.select_final_predictions(predictions)),
        raw_predictions=holdout.convert_predictions(raw_predictions),
        baseline=baseline or predict_constant_baseline(holdout.scorer, [(all_rows, all_rows)]),
        fold=np.zeros(len(indices), dtype=np.int64),
    )
    table = table[indices]
    factors = select_factor_columns(model, table).with_columns(table[name] for name in factor_names)
    time = find_time_column(stack, rows.with_columns(*other_columns))
    evaluation = Evaluation(
        scored=scored,
        factors=factors,
        time=None if time is None else time[indices],
        recorded_counts=find_recorded_counts(stack, table),
        expected_counts=find_expected_counts(stack, table),
        baseline_name=stack.baseline if baseline else None,
    )
    return NewRowResult(evaluation=evaluation, row_indices=indices, table=table, notes=notes)


def _parse_other_columns(
    model: Model, rows: pl.DataFrame, source_name: str, factor_names: list[str]
) -> pl.DataFrame:
    """Return the columns of `rows` that only training or a report reads, with their types."""
    stack = model.stack
    label_names = [name for stage in stack.stages for name in stage.learns_from]
    candidates = [*stack.outcomes, *label_names, stack.baseline, stack.folds.time, *factor_names]
    names = [
        name
        for name in dict.fromkeys(filter(None, candidates))
        if has_column(rows, name) and name not in (*model.schema.column_types, *stack.step_names)
    ]
    rows = match_column_names(rows, names, source_name, "which the report reads")
    numeric_targets = [target.name for target in model.targets if not target.classes]
    numeric_names = {*numeric_targets, find_count_outcome(stack), stack.baseline}
    present_numeric_names = [name for name in names if name in numeric_names]
    schema = Schema(dict.fromkeys(present_numeric_names, "number"), model.schema.parse_options)
    rows = schema.apply(rows, source_name)
    # Parsing would alter class labels such as 007.
    text_labels = [
        target.name for target in model.targets if all(isinstance(x, str) for x in target.labels)
    ]
    return infer_types(rows[names], source_name, text_columns=text_labels)[0]


def _find_baseline(
    model: Model, table: pl.DataFrame, holdout: HoldoutScorer
) -> list[pl.Series] | None:
    """Return the baseline's predictions of the scored rows, or None if it is a constant."""
    name = model.stack.baseline
    if name in model.stack.step_names:
        return holdout.convert_predictions([table[str(name)]] * len(model.targets))
    if name in table.columns:
        values = get_numeric_column(table, str(name))[holdout.row_indices]
        return [pl.Series(values)] if np.isfinite(values).all() else None
    if model.stack.changes and not name:
        current_values = [table[str(target.current)].cast(pl.String) for target in model.targets]
        return holdout.convert_predictions(current_values)
    return None
