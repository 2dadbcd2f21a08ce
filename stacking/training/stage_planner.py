"""The tasks that cross-fit one stage."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from stacking.learners.base import get_capabilities
from stacking.splitting.folds import EXTRA_FOLD, FoldSet
from stacking.steps.stage import Stage
from stacking.training.dataset import StageData, TrainingDataset
from stacking.training.encoding_task import EncodingTask, ValidationFold
from stacking.training.fit_task import FitTask, build_fit_tasks
from stacking.training.fold_plan import NestedFoldPlan, PredictionKey
from stacking.training.stage_scorer import StageScorer, build_stage_scorer


@dataclass(frozen=True)
class StageTrainingInputs:
    """A stage to cross-fit, with its data for each set of visible folds that it needs."""

    stage: Stage
    dataset: TrainingDataset
    stage_data: Mapping[FoldSet, StageData]

    def build_scorer(self, visible_folds: FoldSet) -> StageScorer:
        """Return a scorer of all rows, with the stage's labels under `visible_folds`."""
        data = self.stage_data[visible_folds]
        return build_stage_scorer(self.stage, self.dataset, data.y, data.weight)


@dataclass(frozen=True)
class PlannedPrediction:
    """The members' tasks that make a prediction, and its index among their validation folds."""

    member_tasks: tuple[FitTask, ...]
    validation_index: int


TaskPlan = dict[PredictionKey, PlannedPrediction]


def plan_inner_tasks(
    inputs: StageTrainingInputs, size_limits: Mapping[tuple[str, int], int]
) -> TaskPlan:
    """Return the tasks of the stage's inner predictions.

    `size_limits` is by member name, and by the index of a task among that member's.
    """
    fold_plan = inputs.dataset.fold_plan
    keeps_models = inputs.stage.name in fold_plan.graph.repeated_step_names
    sizes = dict.fromkeys(inputs.stage.members)
    plan = {}
    groups = _group_inner_keys(inputs.stage, fold_plan)
    for index, ((training_folds, upstream_folds), keys) in enumerate(groups.items()):
        fold_by_key = {key: _get_validation_fold(inputs, key) for key in keys}
        validation_folds = list(dict.fromkeys(fold_by_key.values()))
        encoding_task = _build_encoding_task(
            inputs, training_folds, upstream_folds, validation_folds
        )
        member_tasks = tuple(
            replace(task, size_limit=size_limits.get((task.member_name, index)))
            for task in build_fit_tasks(encoding_task, sizes, keeps_models)
        )
        for key, validation_fold in fold_by_key.items():
            plan[key] = PlannedPrediction(member_tasks, validation_folds.index(validation_fold))
    return plan


def plan_outer_tasks(
    inputs: StageTrainingInputs, sizes: Mapping[FoldSet, Mapping[str, int]]
) -> TaskPlan:
    """Return the tasks of the stage's outer fits, given the members' `sizes` for each."""
    plan = {}
    for visible_folds, key in inputs.dataset.fold_plan.outer_keys.items():
        validation_folds = [] if key.fold is None else [_get_validation_fold(inputs, key)]
        plan[key] = plan_fit(inputs, visible_folds, sizes[visible_folds], validation_folds)
    return plan


def plan_fit(
    inputs: StageTrainingInputs,
    training_folds: FoldSet,
    inner_sizes: Mapping[str, int],
    validation_folds: Sequence[ValidationFold] = (),
) -> PlannedPrediction:
    """Return the tasks that fit the members in `inner_sizes`, without early stopping.

    In a portfolio, a booster gets more trees than the inner fits selected, as it has more rows.
    """
    sizes = dict(inner_sizes)
    assignment = inputs.dataset.fold_plan.assignment
    if inputs.stage.portfolio and not assignment.is_time_ordered:
        row_ratio = len(training_folds) / (len(assignment.all_folds) - 2)
        for name, learner in inputs.stage.members.items():
            if name in sizes and learner.watches and get_capabilities(learner).is_booster:
                sizes[name] = round(sizes[name] * row_ratio**0.5)
    encoding_task = _build_encoding_task(inputs, training_folds, training_folds, validation_folds)
    member_tasks = build_fit_tasks(encoding_task, sizes, keeps_models=True)
    return PlannedPrediction(member_tasks, validation_index=0)


def list_tasks(plans: Sequence[TaskPlan]) -> list[FitTask]:
    """Return the distinct tasks of `plans`."""
    predictions = (prediction for plan in plans for prediction in plan.values())
    return list(dict.fromkeys(task for item in predictions for task in item.member_tasks))


def restrict_plan(plan: TaskPlan, member_names: Collection[str]) -> TaskPlan:
    """Return `plan` with only the tasks of `member_names`."""
    restricted_plan = {}
    for key, planned in plan.items():
        tasks = tuple(task for task in planned.member_tasks if task.member_name in member_names)
        restricted_plan[key] = replace(planned, member_tasks=tasks)
    return restricted_plan


def count_fitted_folds(stage: Stage, fold_plan: NestedFoldPlan) -> int:
    """Return the total number of training folds in all fits of one member of `stage`."""
    fold_count = sum(len(folds) for folds, _ in _group_inner_keys(stage, fold_plan))
    fold_count += sum(map(len, fold_plan.outer_keys))
    return fold_count + fold_plan.refit_count * len(fold_plan.assignment.all_folds)


def _group_inner_keys(
    stage: Stage, fold_plan: NestedFoldPlan
) -> dict[tuple[FoldSet, FoldSet], list[PredictionKey]]:
    """Group the inner predictions that one fit can make, by training folds and upstream folds.

    The prediction of fold j for outer fold k and that of k for j have the same training folds.
    """
    has_parents = bool(fold_plan.graph.parents[stage.name])
    groups = defaultdict(list)
    for visible_folds in fold_plan.inner_fold_sets[stage.name]:
        for fold in fold_plan.get_inner_folds(stage.name, visible_folds):
            training_folds = fold_plan.assignment.get_training_folds(visible_folds, fold)
            upstream_folds = (
                fold_plan.get_upstream_folds(visible_folds, fold) if has_parents else ()
            )
            groups[training_folds, upstream_folds].append(PredictionKey(visible_folds, fold))
    return groups


def _get_validation_fold(inputs: StageTrainingInputs, key: PredictionKey) -> ValidationFold:
    assert key.fold is not None
    return ValidationFold(inputs.stage_data[key.visible_folds], key.fold)


def _build_encoding_task(
    inputs: StageTrainingInputs,
    training_folds: FoldSet,
    upstream_folds: FoldSet,
    validation_folds: Sequence[ValidationFold],
) -> EncodingTask:
    dataset = inputs.dataset
    stage_name = inputs.stage.name
    return EncodingTask(
        stage=inputs.stage,
        objective=dataset.objectives[stage_name],
        feature_names=dataset.stage_features[stage_name],
        stage_data=inputs.stage_data[upstream_folds],
        training_folds=(EXTRA_FOLD, *training_folds),
        validation_folds=tuple(validation_folds),
        seed=zlib.crc32(repr((dataset.seed, stage_name, training_folds)).encode()) >> 1,
    )
