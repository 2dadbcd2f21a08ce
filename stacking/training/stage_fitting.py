"""A stage's inputs from earlier steps, and the columns and states that its fits produce."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stacking.splitting.folds import FoldSet
from stacking.steps.fitted_stage import FittedStage, blend_predictions
from stacking.steps.stage import Stage
from stacking.training.dataset import TrainingDataset
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.member_selection import (
    ByMember,
    MemberSelection,
    average_selections,
    collect_predictions,
    merge_folds,
)
from stacking.training.schedule import StageSchedule
from stacking.training.stage_fits import StageFits
from stacking.training.stage_planner import (
    PlannedPrediction,
    StageTrainingInputs,
    TaskPlan,
    list_tasks,
    restrict_plan,
)
from stacking.training.step_outputs import StepOutputs


@dataclass(frozen=True, kw_only=True)
class CrossFittedStage:
    """The fits of a stage, and what each set of visible folds selected from them."""

    inputs: StageTrainingInputs
    schedule: StageSchedule
    inner_plan: TaskPlan  # of the members that were not dropped
    outer_plan: TaskPlan
    results: dict[FitTask, FitResult]
    selections: dict[FoldSet, MemberSelection]

    @property
    def final_selection(self) -> MemberSelection:
        """The mean selection of the outer fits that make up the final model."""
        final_keys = self.inputs.dataset.fold_plan.final_keys
        return average_selections([self.selections[key.visible_folds] for key in final_keys])

    @property
    def fitted_member_names(self) -> list[str]:
        """The members that have outer fits."""
        return [task.member_name for task in next(iter(self.outer_plan.values())).member_tasks]


def build_training_inputs(
    stage: Stage, dataset: TrainingDataset, outputs: StepOutputs
) -> StageTrainingInputs:
    """Build the labels and inputs of `stage` for every set of visible folds that its fits read."""
    fold_plan = dataset.fold_plan
    fold_sets = {
        *fold_plan.get_fold_sets(stage.name),
        *fold_plan.get_upstream_fold_sets(stage.name),
    }
    if not fold_plan.graph.parents[stage.name]:
        data = dataset.build_stage_data(stage, dataset.features)
        return StageTrainingInputs(stage, dataset, dict.fromkeys([(), *fold_sets], data))
    upstream_depth = fold_plan.graph.depths[stage.name] - 1
    stage_data = {}
    for visible_folds in fold_sets:
        # Only the rows that have predictions from the earlier steps have labels.
        usable_folds = fold_plan.assignment.get_predictable_folds(visible_folds, upstream_depth)
        if visible_folds in fold_plan.scored_folds:
            usable_folds += (fold_plan.scored_folds[visible_folds],)
        usable_mask = np.isin(fold_plan.assignment.fold, usable_folds)
        table = outputs.build_table(visible_folds)
        stage_data[visible_folds] = dataset.build_stage_data(stage, table, usable_mask)
    return StageTrainingInputs(stage, dataset, stage_data)


def finish_stage(fits: StageFits, outputs: StepOutputs) -> CrossFittedStage:
    """Add a stage whose outer fits are complete to `outputs`, and return its fits."""
    outer_plan = restrict_plan(fits.outer_plan, fits.select_outer_names())
    # Results arrive in an order that depends on the workers, and notes must not.
    planned_tasks = list_tasks([fits.inner_plan, fits.outer_plan])
    fitted = CrossFittedStage(
        inputs=fits.inputs,
        schedule=fits.schedule,
        inner_plan=restrict_plan(fits.inner_plan, fits.active_names),
        outer_plan=outer_plan,
        results={task: fits.results[task] for task in planned_tasks if task in fits.results},
        selections=fits.select_members(),
    )
    plan = restrict_plan(fits.inner_plan, fits.candidate_names) | outer_plan
    _store_columns(fitted, plan, outputs)
    _store_states(fitted, plan, outputs)
    return fitted


def build_fitted_stage(
    planned: PlannedPrediction, results: Mapping[FitTask, FitResult], weights: ByMember[float]
) -> FittedStage:
    """Return the state that makes the prediction `planned`, with `weights` as blend weights."""
    models = {}
    sizes = {}
    for task in planned.member_tasks:
        result = results[task]
        models[task.member_name] = result.model
        sizes[task.member_name] = (
            result.best_sizes[planned.validation_index] if task.size is None else task.size
        )
    first_task = planned.member_tasks[0]
    names = list(first_task.encoding_task.stage.members)
    return FittedStage(
        objective=first_task.encoding_task.objective,
        feature_names=first_task.encoding_task.feature_names,
        encoders=results[first_task].encoders,
        models=tuple(models.get(name) for name in names),
        member_sizes=tuple(sizes.get(name, 0) for name in names),
        member_weights=tuple(weights.get(name, 0.0) for name in names),
    )


def _store_columns(fitted: CrossFittedStage, plan: TaskPlan, outputs: StepOutputs) -> None:
    stage = fitted.inputs.stage
    dataset = fitted.inputs.dataset
    assignment = dataset.fold_plan.assignment
    for visible_folds, selection in fitted.selections.items():
        folds = collect_predictions(plan, fitted.results, visible_folds)
        if not folds:  # the time-ordered final fit of a stage that needs no inner predictions
            continue
        predictions = merge_folds(folds, assignment)
        blended = np.full_like(next(iter(predictions.values())), np.nan)
        for fold in folds:
            weights = selection.get_weights(fold.fold)
            blended[assignment.get_row_indices([fold.fold])] = blend_predictions(
                list(fold.predictions.values()), [weights[name] for name in fold.predictions]
            )
        is_outer = visible_folds in dataset.fold_plan.outer_keys
        columns = stage.build_columns(
            blended,
            {name: predictions[name] for name in fitted.fitted_member_names} if is_outer else {},
            dataset.objectives[stage.name],
            outputs.build_table(visible_folds),
        )
        outputs.columns[visible_folds].update({column.name: column for column in columns})


def _store_states(fitted: CrossFittedStage, plan: TaskPlan, outputs: StepOutputs) -> None:
    for key, planned in plan.items():
        if planned.member_tasks[0].keeps_model:
            selection = fitted.selections[key.visible_folds]
            weights = selection.weights if key.fold is None else selection.get_weights(key.fold)
            state = build_fitted_stage(planned, fitted.results, weights)
            outputs.states[key][fitted.inputs.stage.name] = state
