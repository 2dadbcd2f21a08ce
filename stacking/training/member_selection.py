"""Selecting the sizes and blend weights of a stage's members from inner predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stacking.ensembling.selection import select_ensemble
from stacking.ensembling.weights import fit_convex_weights, select_best_member
from stacking.splitting.folds import FoldAssignment, FoldSet
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.fold_plan import PredictionKey
from stacking.training.stage_planner import StageTrainingInputs, TaskPlan

# A value for each of some members of a stage, by name and in the stage's order.
type ByMember[T] = dict[str, T]


@dataclass(frozen=True)
class MemberPredictions:
    """Members' predictions of `fold`, and the sizes that early stopping selected on it."""

    fold: int
    predictions: ByMember[np.ndarray]
    best_sizes: ByMember[int]


@dataclass(frozen=True)
class MemberSelection:
    """The members' mean best sizes, and their blend weights.

    `weights_by_inner_fold` were selected without that fold, and blend its inner predictions. Later
    steps therefore do not overrate a blend that was selected from many members.
    """

    sizes: ByMember[int]
    weights: ByMember[float]
    weights_by_inner_fold: dict[int, ByMember[float]] = field(default_factory=dict)

    def get_weights(self, fold: int) -> ByMember[float]:
        """Return the weights that blend the predictions of `fold`."""
        return self.weights_by_inner_fold.get(fold, self.weights)


def collect_predictions(
    plan: TaskPlan, results: Mapping[FitTask, FitResult], visible_folds: FoldSet
) -> list[MemberPredictions]:
    """Return the predictions in `plan` that depend on the labels of `visible_folds` only."""
    return [
        _get_member_predictions(plan, results, key)
        for key in plan
        if key.visible_folds == visible_folds and key.fold is not None
    ]


def select_members(
    inputs: StageTrainingInputs,
    visible_folds: FoldSet,
    inner_predictions: Sequence[MemberPredictions],
) -> MemberSelection:
    """Select sizes and weights from the inner predictions of one set of visible folds.

    It receives no other predictions, so the selection cannot depend on a held-out fold's labels.
    """
    stage = inputs.stage
    if not stage.needs_inner_fits:
        sizes = {name: learner.size for name, learner in stage.members.items()}
        return MemberSelection(sizes, dict.fromkeys(sizes, 1.0))
    sizes = {
        name: round(np.mean([fold.best_sizes[name] for fold in inner_predictions]))
        for name in inner_predictions[0].predictions
    }
    if len(sizes) == 1:
        return MemberSelection(sizes, dict.fromkeys(sizes, 1.0))
    assignment = inputs.dataset.fold_plan.assignment
    rows = assignment.get_row_indices(fold.fold for fold in inner_predictions)
    rows = rows[inputs.stage_data[visible_folds].weight[rows] > 0]
    predictions = [values[rows] for values in merge_folds(inner_predictions, assignment).values()]
    scorer = inputs.build_scorer(visible_folds).take_rows(rows)

    def label_weights(weights: Sequence[float]) -> ByMember[float]:
        return dict(zip(sizes, weights, strict=True))

    if not stage.portfolio:
        fit_weights = fit_convex_weights if stage.blend else select_best_member
        weights = fit_weights(predictions, scorer.y, scorer.weight, scorer.objective)
        return MemberSelection(sizes, label_weights(weights))
    weights, weights_by_fold = select_ensemble(predictions, scorer, assignment.fold[rows])
    return MemberSelection(
        sizes,
        label_weights(weights),
        {fold: label_weights(values) for fold, values in weights_by_fold.items()},
    )


def average_selections(selections: Sequence[MemberSelection]) -> MemberSelection:
    """Return the mean size and the mean weight of each member."""
    names = selections[0].sizes
    return MemberSelection(
        {name: round(np.mean([item.sizes[name] for item in selections])) for name in names},
        {name: float(np.mean([item.weights[name] for item in selections])) for name in names},
    )


def merge_folds(
    folds: Sequence[MemberPredictions], assignment: FoldAssignment
) -> ByMember[np.ndarray]:
    """Return each member's predictions for all rows of the dataset, and NaN where it has none."""
    merged: ByMember[np.ndarray] = {}
    for fold in folds:
        rows = assignment.get_row_indices([fold.fold])
        for name, values in fold.predictions.items():
            if name not in merged:
                merged[name] = np.full((len(assignment.fold), *values.shape[1:]), np.nan)
            merged[name][rows] = values
    return merged


def _get_member_predictions(
    plan: TaskPlan, results: Mapping[FitTask, FitResult], key: PredictionKey
) -> MemberPredictions:
    assert key.fold is not None
    index = plan[key].validation_index
    member_results = {task.member_name: results[task] for task in plan[key].member_tasks}
    return MemberPredictions(
        key.fold,
        {name: result.predictions[index] for name, result in member_results.items()},
        {name: result.best_sizes[index] for name, result in member_results.items()},
    )
