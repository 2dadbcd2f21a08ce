"""The nested score of a model's compact version, and the note that describes that version."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from stacking.core.threads import limit_native_threads, map_in_threads
from stacking.inference.compaction import COST_BUDGET, list_portfolio_names, prune_state
from stacking.inference.predictor import FoldState
from stacking.scoring.results import Score
from stacking.stacks.config import StackConfig
from stacking.stacks.training_result import TrainingResult

# Under a time limit, the score is skipped if its estimated time exceeds this fraction of the limit.
_MAX_TIME_LIMIT_FRACTION = 0.01


def compute_compact_score(
    result: TrainingResult, states_by_fold: Mapping[int, FoldState], thread_count: int
) -> Score | None:
    """Return the score of `predict_compact_folds`, or None if it is not needed or too slow."""
    stack = result.stack
    if not list_portfolio_names(stack.steps):
        return None
    estimated_seconds = COST_BUDGET * 1e-6 * len(result.scored_rows)
    if stack.time_limit and estimated_seconds > _MAX_TIME_LIMIT_FRACTION * stack.time_limit:
        return None
    predictions = predict_compact_folds(result, states_by_fold, thread_count)
    return replace(result, predictions=predictions).scored.compute_score()


def predict_compact_folds(
    result: TrainingResult, states_by_fold: Mapping[int, FoldState], thread_count: int
) -> pl.DataFrame:
    """Predict each scored fold with its outer state, pruned by that state's own inner weights."""
    dataset = result.dataset
    steps = result.stack.steps
    indices_by_fold = {fold: np.flatnonzero(result.fold == fold) for fold in states_by_fold}

    def predict_fold(fold: int) -> pl.DataFrame:
        rows = result.scored_rows[indices_by_fold[fold]]
        state = prune_state(steps, states_by_fold[fold])
        with limit_native_threads():
            return dataset.predictor.apply_steps(
                steps, dataset.inputs[rows], dataset.features[rows], [state]
            )

    tables = map_in_threads(predict_fold, list(indices_by_fold), thread_count)
    row_order = np.argsort(np.concatenate(list(indices_by_fold.values())))
    return pl.concat(tables, how="vertical_relaxed")[row_order]


def withhold_score(score: Score) -> Score:
    """Return `score` with only its metric and its baseline."""
    return replace(score, score=math.nan, lift=math.nan, lift_se=math.nan, folds=())


def describe_compact_state(stack: StackConfig, state: FoldState) -> str:
    """Return a note with the members and weights of the portfolios in a pruned `state`."""
    sentences = ["This is a compact model, with one fit of each stage."]
    for name in list_portfolio_names(stack.steps):
        members = zip(stack.get_stage(name).members, state[name].member_weights, strict=True)
        terms = [f"{weight:.2f} × {member_name}" for member_name, weight in members if weight]
        sentences.append(f"{name!r} is {' + '.join(terms)}.")
    return " ".join(sentences)
