"""Checking, scoring and adjusting a stack's prediction intervals."""

import math
from dataclasses import asdict, replace

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.inference.predictor import FoldState
from stacking.scoring.coverage import score_intervals
from stacking.scoring.scorer import Scorer
from stacking.steps.intervals.step import INTERVAL_STEP_NAME, get_bound_columns


def check_interval_row_count(level: float, scorer: Scorer) -> None:
    """Reject a target with too few labels for any finite bound to guarantee `level`."""
    min_row_count = math.ceil(round(level / (1 - level), 6))
    for target, y_true in zip(scorer.targets, scorer.truths, strict=True):
        row_count = int((~np.isnan(y_true) & (scorer.weight > 0)).sum())
        if row_count < min_row_count:
            raise StackingError(
                f"`interval` is {level}, which needs at least {min_row_count:,} labelled rows, but "
                f"{target.name!r} has {row_count:,}. Lower `interval`, or add rows."
            )


def score_target_intervals(
    predictions: pl.DataFrame, scorer: Scorer
) -> dict[str, dict[str, float]]:
    """Return the fields of an `IntervalScore` for each target that has bounds in `predictions`."""
    scores = {}
    for target in scorer.targets:
        if columns := get_bound_columns(predictions, target.name):
            lower, upper = (column.to_numpy() for column in columns)
            score = score_intervals(lower, upper, scorer.select_target(target.name))
            scores[target.name] = asdict(score)
    return scores


def reset_error_ratios(state: FoldState) -> FoldState:
    """Return `state` with intervals for errors as large as the out-of-fold ones.

    A compact model lacks the averaging that makes the errors of the full model smaller.
    """
    if INTERVAL_STEP_NAME not in state:
        return state
    models = state[INTERVAL_STEP_NAME]
    reset_models = {name: replace(model, error_ratio=1.0) for name, model in models.items()}
    return {**state, INTERVAL_STEP_NAME: reset_models}
