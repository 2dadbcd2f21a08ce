"""The holdout score of labelled test rows, compared with the baseline and the nested score."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.core.formatting import format_value
from stacking.scoring.baselines import predict_constant_baseline
from stacking.stacks.intervals import score_target_intervals
from stacking.stacks.model import Model
from stacking.tables.column_names import match_column_names, normalise_name
from stacking.tables.validation import get_numeric_column

_MIN_CONTRADICTION_Z_SCORE = 3
_MIN_SIGNIFICANT_Z_SCORE = 2


@dataclass(frozen=True, kw_only=True)
class HoldoutResult:
    """The holdout's entries of scores.json, and notes on its labels."""

    scores: dict[str, float | str] = field(default_factory=dict)
    interval_scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by target
    notes: list[str] = field(default_factory=list)


def score_holdout(
    model: Model, test: pl.DataFrame | None, test_predictions: pl.DataFrame | None
) -> HoldoutResult:
    """Score the test rows if they have labels. Invalid labels give a note and no scores."""
    if test is None or test_predictions is None or not _has_labels(model, test):
        return HoldoutResult()
    try:
        return _score_labelled_rows(model, test, test_predictions)
    except ValueError as error:  # a StackingError, or the error of a user's metric function
        return HoldoutResult(notes=[f"The test rows' labels cannot be scored. {error}"])


def _has_labels(model: Model, test: pl.DataFrame) -> bool:
    """Return whether `test` has every target, and not just as a constant placeholder."""
    columns = {normalise_name(column.name): column for column in test}
    distinct_counts = []
    for target_name in model.stack.final_step_by_target:
        labels = columns.get(normalise_name(target_name))
        distinct_counts.append(0 if labels is None else labels.drop_nulls().n_unique())
    return min(distinct_counts) > 0 and max(distinct_counts) > 1


def _score_labelled_rows(
    model: Model, test: pl.DataFrame, test_predictions: pl.DataFrame
) -> HoldoutResult:
    holdout = model.build_holdout_scorer(test)
    scorer = holdout.scorer
    columns = holdout.convert_predictions(model.select_final_predictions(test_predictions))
    score = scorer.compute_score(columns)
    if math.isnan(score):
        reason = f"The metric {scorer.metric.name} is undefined for them."
        raise StackingError(" ".join([reason, *holdout.notes]))
    standard_error = scorer.compute_standard_error(columns)
    scores = {"holdout": score, "holdout_se": standard_error}
    contradictions = []
    if _differs_from_nested_score(model, score, standard_error, len(holdout.row_indices)):
        is_better = (score > model.score.score) == scorer.metric.higher_is_better
        contradictions.append(
            f"The holdout contradicts the nested score: {format_value(score)} is "
            f"{'better' if is_better else 'worse'} than {format_value(model.score.score)} by more "
            "than chance explains, so the nested score does not apply to rows like these."
        )

    notes = list(holdout.notes)
    try:
        baseline = holdout.convert_predictions(_predict_baseline(model, test, test_predictions))
    except StackingError as error:
        notes.append(f"The holdout has no baseline score. {error}")
    else:
        lift = scorer.compute_difference(columns, baseline)
        scores["holdout_baseline"] = scorer.compute_score(baseline)
        scores["holdout_lift"] = lift.value
        scores["holdout_lift_se"] = lift.standard_error
        if model.score.lift > 0 and -lift.value > _MIN_SIGNIFICANT_Z_SCORE * lift.standard_error:
            contradictions.append(
                "The holdout contradicts the nested lift: on the labelled test rows, the baseline "
                "is significantly better than the model."
            )
    statements = {"holdout_contradiction": " ".join(contradictions)} if contradictions else {}
    return HoldoutResult(
        scores={**scores, **statements},
        interval_scores=score_target_intervals(test_predictions[holdout.row_indices], scorer),
        notes=notes,
    )


def _differs_from_nested_score(
    model: Model, score: float, standard_error: float, row_count: int
) -> bool:
    result = model.training_result
    nested_error = result.scorer.compute_standard_error(result.final_predictions)
    # A small holdout that lacks the rare large losses underestimates its own standard error.
    expected_error = nested_error * math.sqrt(len(result.scored_rows) / row_count)
    difference_error = math.hypot(nested_error, max(standard_error, expected_error))
    return abs(score - model.score.score) > _MIN_CONTRADICTION_Z_SCORE * difference_error


def _predict_baseline(
    model: Model, test: pl.DataFrame, test_predictions: pl.DataFrame
) -> list[pl.Series]:
    """Return the predictions of the stack's baseline for `test`, one column per target."""
    name = model.stack.baseline
    if name in test_predictions.columns:
        return [test_predictions[str(name)]] * len(model.targets)
    if name:
        test = match_column_names(test, [name], "The test file", "which is the baseline")
        values = get_numeric_column(test, name, "The test file")
        if np.isnan(values).any():
            raise StackingError(f"The baseline {name!r} has missing values. Fill them in.")
        return [pl.Series(values)]
    if model.stack.changes:
        return [test[str(target.current)].cast(pl.String) for target in model.targets]
    return _predict_best_constant(model, test)


def _predict_best_constant(model: Model, test: pl.DataFrame) -> list[pl.Series]:
    """Predict `test` by the best constant of all training rows."""
    scorer = model.training_result.dataset.scorer
    training_rows = np.arange(len(scorer.weight))
    test_rows = len(training_rows) + np.arange(len(test))
    # Only the exposure of a predicted row is read.
    if scorer.exposure is not None:
        test_exposure = get_numeric_column(test, str(model.stack.exposure))
        scorer = replace(scorer, exposure=np.concatenate([scorer.exposure, test_exposure]))
    return predict_constant_baseline(scorer, [(training_rows, test_rows)])
