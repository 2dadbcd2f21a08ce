"""How each member of a stage scored, and whether the model uses it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stacking.training.learner_settings import format_learner_settings
from stacking.training.member_selection import collect_predictions, merge_folds
from stacking.training.stage_fitting import CrossFittedStage
from stacking.training.stage_scorer import build_stage_scorer


@dataclass(frozen=True, kw_only=True)
class MemberRecord:
    """One row of the leaderboard.

    `score_type` is "nested" for a score of out-of-fold predictions, "inner" for the mean score of
    the inner predictions of a member without outer fits, and None if there is no score.
    """

    stage: str
    member: str
    settings: str
    metric: str | None
    score: float | None
    score_type: str | None
    weight: float
    status: str


def build_member_records(fitted: CrossFittedStage) -> list[MemberRecord]:
    """Return a record for each member of the stage, in the stage's order."""
    inputs = fitted.inputs
    stage = inputs.stage
    weights = fitted.final_selection.weights
    dropped_members = fitted.schedule.dropped_members
    metric_name = None
    nested_scores: Mapping[str, float] = {}
    inner_scores: Mapping[str, float] = {}
    if inputs.dataset.objectives[stage.name].kind != "plan":
        metric_name, nested_scores = _compute_nested_scores(fitted)
        inner_scores = _compute_inner_scores(fitted)
    score_types = dict.fromkeys(inner_scores, "inner") | dict.fromkeys(nested_scores, "nested")
    scores = {**inner_scores, **nested_scores}
    statuses = {name: "selected" for name, weight in weights.items() if weight}
    statuses |= {name: reason.status.value for name, reason in dropped_members.items()}
    return [
        MemberRecord(
            stage=stage.name,
            member=name,
            settings=format_learner_settings(learner),
            metric=metric_name,
            score=scores.get(name),
            score_type=score_types.get(name),
            weight=weights.get(name, 0.0),
            status=statuses.get(name, "not selected"),
        )
        for name, learner in zip(stage.members, stage.learners, strict=True)
    ]


def _compute_nested_scores(fitted: CrossFittedStage) -> tuple[str, dict[str, float]]:
    """Return the metric's name, and the score of each member that has outer fits."""
    inputs = fitted.inputs
    fold_plan = inputs.dataset.fold_plan
    y = np.zeros(len(fold_plan.assignment.fold))
    weight = np.zeros(len(y))
    folds = []
    for visible_folds, fold in fold_plan.scored_folds.items():
        folds += collect_predictions(fitted.outer_plan, fitted.results, visible_folds)
        rows = fold_plan.assignment.get_row_indices([fold])
        y[rows] = inputs.stage_data[visible_folds].y[rows]
        weight[rows] = inputs.stage_data[visible_folds].weight[rows]
    rows = np.flatnonzero(weight)
    scorer = build_stage_scorer(inputs.stage, inputs.dataset, y, weight).take_rows(rows)
    predictions = merge_folds(folds, fold_plan.assignment)
    scores = {name: scorer.compute_score(values[rows]) for name, values in predictions.items()}
    return scorer.metric_name, scores


def _compute_inner_scores(fitted: CrossFittedStage) -> dict[str, float]:
    """Return the mean inner score over the outer folds, of each member without outer fits."""
    inputs = fitted.inputs
    fold_plan = inputs.dataset.fold_plan
    names = [
        name
        for name in inputs.stage.members
        if name not in fitted.fitted_member_names and name not in fitted.schedule.dropped_members
    ]
    if not names:
        return {}
    scores = []
    for visible_folds in fold_plan.outer_keys:
        folds = collect_predictions(fitted.inner_plan, fitted.results, visible_folds)
        rows = fold_plan.assignment.get_row_indices(fold.fold for fold in folds)
        rows = rows[inputs.stage_data[visible_folds].weight[rows] > 0]
        scorer = inputs.build_scorer(visible_folds).take_rows(rows)
        predictions = merge_folds(folds, fold_plan.assignment)
        scores.append([scorer.compute_score(predictions[name][rows]) for name in names])
    return dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))
