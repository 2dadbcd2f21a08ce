"""The states that predict new rows: the outer fits, and for portfolios also a fit on all rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from stacking.inference.predictor import FoldState
from stacking.steps.base import Rule
from stacking.steps.stage import Stage
from stacking.training.dataset import TrainingDataset
from stacking.training.fit_task import FitResult, FitTask
from stacking.training.member_selection import MemberSelection
from stacking.training.progress import ProgressTracker
from stacking.training.rule_fitting import select_rule_inputs
from stacking.training.schedule import DropReason, DropStatus
from stacking.training.stage_fits import describe_error
from stacking.training.stage_planner import PlannedPrediction, StageTrainingInputs, plan_fit
from stacking.training.step_outputs import StepOutputs
from stacking.training.task_queue import POLL_SECONDS, TaskQueue


def collect_final_states(
    dataset: TrainingDataset, outputs: StepOutputs, selections: Mapping[str, MemberSelection]
) -> list[FoldState]:
    """Return the states of the final outer fits, given each stage's mean selection.

    A portfolio gets the mean weights in every state, so that each member is averaged over all its
    fits, and not only over the folds that selected it.
    """
    states = [dict(outputs.states[key]) for key in dataset.fold_plan.final_keys]
    for stage in dataset.fold_plan.graph.steps:
        if isinstance(stage, Stage) and stage.portfolio:
            weights = tuple(selections[stage.name].weights.get(name, 0.0) for name in stage.members)
            for state in states:
                state[stage.name] = replace(state[stage.name], member_weights=weights)
    return list(states)


def plan_refit(
    dataset: TrainingDataset,
    stages: Sequence[Stage],
    fold_state: FoldState,
    selections: Mapping[str, MemberSelection],
    table: pl.DataFrame,
) -> dict[str, PlannedPrediction]:
    """Return the fits on all folds of the members that `fold_state` has, by stage name.

    `table` has the features and the steps' out-of-fold predictions for all rows of `dataset`. These
    are the inputs of later steps, so the stages are independent and run together.
    """
    fold_plan = dataset.fold_plan
    all_folds = fold_plan.assignment.all_folds
    is_scored = np.isin(fold_plan.assignment.fold, all_folds)
    plans = {}
    for stage in stages:
        # Extra rows have no predictions from earlier steps.
        usable_mask = is_scored if fold_plan.graph.parents[stage.name] else None
        stage_data = {all_folds: dataset.build_stage_data(stage, table, usable_mask)}
        fitted_members = zip(stage.members, fold_state[stage.name].models, strict=True)
        sizes = selections[stage.name].sizes
        plans[stage.name] = plan_fit(
            StageTrainingInputs(stage, dataset, stage_data),
            all_folds,
            {name: sizes[name] for name, model in fitted_members if model is not None},
        )
    return plans


def run_refit_tasks(
    tasks: Sequence[FitTask],
    queue: TaskQueue,
    progress: ProgressTracker,
    is_overdue: Callable[[], bool],
) -> dict[FitTask, FitResult] | DropReason:
    """Return the results of `tasks`, or why the refit is dropped.

    All states of a model have the same members, so one missing fit drops the whole refit.
    """
    for task in tasks:
        queue.add_fit(task, queue.count_threads_per_task(len(tasks)))
    results = {}
    while not queue.is_empty:
        for task, outcome in queue.poll(POLL_SECONDS):
            stage = task.encoding_task.stage
            if not isinstance(outcome, Exception):
                results[task] = outcome
                progress.add_result(task, outcome)
            elif stage.portfolio:
                message = f"{stage.name}.{task.member_name}: {describe_error(outcome)}"
                return DropReason(DropStatus.FAILED, message)
            else:
                raise outcome
        if not queue.is_empty and is_overdue():
            return DropReason(DropStatus.TIMED_OUT)
    return {task: results[task] for task in tasks}


def refit_rules(
    dataset: TrainingDataset, fold_states: Sequence[FoldState], table: pl.DataFrame
) -> dict[str, Any]:
    """Return the states on all folds of the steps without learners, given `plan_refit`'s table."""
    assignment = dataset.fold_plan.assignment
    rows = assignment.get_row_indices(assignment.all_folds)
    state = {}
    for step in dataset.fold_plan.graph.steps:
        if isinstance(step, Rule) and step.learns:
            inputs = select_rule_inputs(step, table)[rows]
            state[step.name] = step.learn(inputs, dataset.scorer.take_rows(rows))
        elif isinstance(step, Rule):
            state[step.name] = fold_states[0][step.name]
        elif not isinstance(step, Stage):
            state[step.name] = step.merge([fold_state[step.name] for fold_state in fold_states])
    return state
