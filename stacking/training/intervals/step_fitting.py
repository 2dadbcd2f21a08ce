"""Fitting the interval step: for each outer fold, and for the final model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from stacking.core.threads import map_in_threads
from stacking.inference.predictor import FoldState
from stacking.splitting.folds import FoldSet
from stacking.steps.base import Rule
from stacking.steps.intervals.model import IntervalModel
from stacking.steps.intervals.step import Intervals
from stacking.training.dataset import TrainingDataset
from stacking.training.intervals.conformal import fit_interval_model
from stacking.training.rule_fitting import select_rule_inputs
from stacking.training.step_outputs import StepOutputs

# A sample of rows bounds the fit time. With 20,000 rows, a 90% coverage has an error of 0.2 points.
_MAX_ROW_COUNT = 20_000
_MAX_CELL_COUNT = 1_000_000
_MIN_SAMPLED_ROW_COUNT = 2000
# The CPU time of one target's fit: a constant, and a part per sampled feature value.
_SECONDS_PER_FIT = 0.1
_SECONDS_PER_CELL = 2e-6
# The extrapolation to the final model's error is damped and bounded, to err towards coverage.
_EXTRAPOLATED_FRACTION = 0.75
_MIN_FINAL_ERROR_RATIO = 0.85
# An early block is predicted from fewer rows, and resembles the next period less than a late one.
_TIME_BLOCK_DECAY = 0.6


@dataclass(frozen=True)
class _HeldOutPredictions:
    """Indices of the dataset's rows, and for those rows, the columns that steps read."""

    rows: np.ndarray
    table: pl.DataFrame

    @classmethod
    def concatenate(cls, parts: Sequence[_HeldOutPredictions]) -> _HeldOutPredictions:
        rows = np.concatenate([part.rows for part in parts])
        return cls(rows, pl.concat(part.table for part in parts))


def fit_outer_intervals(
    step: Intervals, dataset: TrainingDataset, outputs: StepOutputs, thread_count: int
) -> None:
    """Fit each outer fold's bounds on its inner predictions, and add them to `outputs`."""
    fold_plan = dataset.fold_plan
    inner = _select_inner_predictions(step, dataset, outputs)
    states = map_in_threads(partial(_fit_state, step, dataset), inner, thread_count)
    for (visible_folds, fold), state in zip(fold_plan.scored_folds.items(), states, strict=True):
        scored = _select_predictions(step, dataset, outputs, visible_folds, (fold,))
        x = dataset.shared.matrix.take_rows(scored.rows)
        bounds = step.predict_bounds(state, scored.table, x)
        outputs.add_column(visible_folds, step.name, scored.rows, bounds)
        outputs.states[fold_plan.outer_keys[visible_folds]][step.name] = state


def add_final_intervals(
    fold_states: list[FoldState],
    dataset: TrainingDataset,
    outputs: StepOutputs,
    scored_rows: np.ndarray,
    predictions: pl.DataFrame,
) -> list[FoldState]:
    """Return the final model's `fold_states`, with bounds for the average of their predictions.

    These are fitted on the out-of-fold `predictions`, whose errors are closest to its own.
    """
    step = dataset.fold_plan.graph.steps[-1]
    if not isinstance(step, Intervals):
        return fold_states
    out_of_fold = _HeldOutPredictions(
        scored_rows, dataset.features[scored_rows].with_columns(predictions)
    )
    table = _apply_final_rules(step, dataset, out_of_fold.table, fold_states)
    state = _fit_state(step, dataset, _HeldOutPredictions(scored_rows, table))
    # A later period differs from the scored ones in more than the number of training rows.
    if not dataset.fold_plan.assignment.is_time_ordered:
        inner = _HeldOutPredictions.concatenate(_select_inner_predictions(step, dataset, outputs))
        for target_name, model in state.items():
            if model.is_continuous:
                ratio = _estimate_final_error_ratio(step, dataset, target_name, inner, out_of_fold)
                state[target_name] = replace(model, error_ratio=ratio)
    return [{**fold_state, step.name: state} for fold_state in fold_states]


def estimate_interval_seconds(dataset: TrainingDataset) -> float:
    """Return the approximate CPU time of all the fits of the interval step."""
    row_count = min(len(dataset.features), _get_max_row_count(dataset))
    cell_count = row_count * len(dataset.shared.matrix.columns)
    fit_count = len(dataset.scorer.targets) * (len(dataset.fold_plan.scored_folds) + 1)
    return fit_count * (_SECONDS_PER_FIT + _SECONDS_PER_CELL * cell_count)


def _get_max_row_count(dataset: TrainingDataset) -> int:
    row_count = _MAX_CELL_COUNT // max(1, len(dataset.shared.matrix.columns))
    return min(max(row_count, _MIN_SAMPLED_ROW_COUNT), _MAX_ROW_COUNT)


def _select_predictions(
    step: Intervals,
    dataset: TrainingDataset,
    outputs: StepOutputs,
    visible_folds: FoldSet,
    folds: FoldSet,
) -> _HeldOutPredictions:
    """Return the predictions of `folds` that depend only on the labels of `visible_folds`."""
    rows = dataset.fold_plan.assignment.get_row_indices(folds)
    table = outputs.build_table(visible_folds).select(*dict.fromkeys(step.reads))
    return _HeldOutPredictions(rows, table[rows])


def _select_inner_predictions(
    step: Intervals, dataset: TrainingDataset, outputs: StepOutputs
) -> list[_HeldOutPredictions]:
    """Return the inner predictions of each scored fold."""
    fold_plan = dataset.fold_plan
    parts = []
    for visible_folds in fold_plan.scored_folds:
        inner_folds = fold_plan.get_inner_folds(step.name, visible_folds)
        parts.append(_select_predictions(step, dataset, outputs, visible_folds, inner_folds))
    return parts


def _apply_final_rules(
    step: Intervals, dataset: TrainingDataset, table: pl.DataFrame, fold_states: list[FoldState]
) -> pl.DataFrame:
    """Return `table` with the point predictions that the final model derives from its stages.

    If the folds select different stages, their average has other errors than any one of them.
    """
    graph = dataset.fold_plan.graph
    averaged_columns = []
    for final_name in dict.fromkeys(step.final_step_by_target.values()):
        ancestors = graph.get_ancestors(final_name)
        rules = [ancestor for ancestor in ancestors if isinstance(ancestor, Rule)]
        final_step = ancestors[-1]
        columns = []
        for fold_state in fold_states:
            fold_table = table
            for rule in rules:
                column = rule.apply(fold_state[rule.name], select_rule_inputs(rule, fold_table))
                fold_table = fold_table.with_columns(column.alias(rule.name))
            columns.append(fold_table[final_step.name])
        averaged_columns.append(final_step.average_folds(columns).alias(final_step.name))
    return table.with_columns(averaged_columns)


def _fit_state(
    step: Intervals, dataset: TrainingDataset, held_out: _HeldOutPredictions
) -> dict[str, IntervalModel]:
    """Fit a model for each target."""
    state = {}
    for target in dataset.scorer.targets:
        errors = _compute_errors(step, dataset, target.name, held_out)
        is_usable = np.isfinite(errors) & (dataset.scorer.weight[held_out.rows] > 0)
        shuffled = np.random.default_rng(dataset.seed).permutation(np.flatnonzero(is_usable))
        indices = np.sort(shuffled[: _get_max_row_count(dataset)])
        rows = held_out.rows[indices]
        x = dataset.shared.matrix.take_rows(rows)
        inputs = step.build_inputs(target.name, held_out.table[indices], x)
        scorer = dataset.scorer.select_target(target.name).take_rows(rows)
        scorer = replace(scorer, weight=scorer.weight * _compute_recency_weights(dataset, rows))
        state[target.name] = fit_interval_model(inputs, scorer, step.level, dataset.seed)
    return state


def _compute_recency_weights(dataset: TrainingDataset, rows: np.ndarray) -> np.ndarray:
    """Return weights that decay with the age of each row's time block, or 1 for other folds."""
    assignment = dataset.fold_plan.assignment
    if not assignment.is_time_ordered:
        return np.ones(len(rows))
    blocks = assignment.fold[rows]
    return _TIME_BLOCK_DECAY ** (blocks.max(initial=0) - blocks)


def _compute_errors(
    step: Intervals, dataset: TrainingDataset, target_name: str, held_out: _HeldOutPredictions
) -> np.ndarray:
    """Return each row's label minus its prediction, or NaN if the label is missing."""
    (y_true,) = dataset.scorer.select_target(target_name).truths
    return y_true[held_out.rows] - step.get_prediction(target_name, held_out.table)


def _estimate_final_error_ratio(
    step: Intervals,
    dataset: TrainingDataset,
    target_name: str,
    inner: _HeldOutPredictions,
    out_of_fold: _HeldOutPredictions,
) -> float:
    """Return the size of the final model's errors, relative to the out-of-fold errors.

    With k folds, the inner fits train on k − 2, the outer fits on k − 1, and the final model on
    all. The error is extrapolated as a power of that number, from the same rows' two errors.
    """
    outer_errors = np.full(len(dataset.features), np.nan)
    outer_errors[out_of_fold.rows] = _compute_errors(step, dataset, target_name, out_of_fold)
    inner_errors = _compute_errors(step, dataset, target_name, inner)
    root_errors = np.sqrt(np.abs([inner_errors, outer_errors[inner.rows]]))
    is_usable = np.isfinite(root_errors).all(axis=0)
    weight = dataset.scorer.weight[inner.rows]
    inner_error, outer_error = (root_errors[:, is_usable] @ weight[is_usable]) ** 2
    if outer_error >= inner_error:
        return 1.0
    fold_count = len(dataset.fold_plan.assignment.all_folds)
    exponent = np.log1p(1 / (fold_count - 1)) / np.log1p(1 / (fold_count - 2))
    ratio = (outer_error / inner_error) ** (_EXTRAPOLATED_FRACTION * exponent)
    return max(float(ratio), _MIN_FINAL_ERROR_RATIO)
