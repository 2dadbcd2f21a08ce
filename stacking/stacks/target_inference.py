"""The targets and the metric of a stack, as far as its steps and the table imply them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from stacking.core.errors import build_missing_column_error
from stacking.scoring.metrics import Metric, get_metric
from stacking.scoring.objectives import Objective
from stacking.scoring.positive_class import apply_positive_class
from stacking.scoring.targets import Target, describe_targets, get_default_metric
from stacking.stacks.config import StackConfig
from stacking.steps.decisions import Cutoff
from stacking.steps.stage import Stage
from stacking.tables.validation import to_expression


def infer_targets_and_metric(
    stack: StackConfig, table: pl.DataFrame
) -> tuple[tuple[Target, ...], Metric]:
    metric = None if stack.metric is None else get_metric(stack.metric)
    current_columns = {target: change.current for target, change in stack.changes.items()}
    if missing_names := [name for name in current_columns.values() if name not in table.columns]:
        raise build_missing_column_error(
            missing_names[0], table.columns, "The table", "which holds a current value"
        )
    has_decision = any(step.decides for step in stack.graph.get_ancestors(stack.steps[-1].name))
    has_multiclass_stage = any(stage.objective == "multiclass" for stage in stack.stages)
    targets = describe_targets(
        table,
        list(stack.final_step_by_target),
        task=stack.task or _infer_task_from_stages(stack, table),
        metric=metric,
        has_exposure=bool(stack.exposure),
        current=current_columns,
        prefers_classes=has_decision or has_multiclass_stage,
    )
    targets = apply_positive_class(
        targets, table, stack.positive, _get_cost_metric(stack) or metric
    )
    if metric is not None:
        return targets, metric
    if has_decision and not current_columns:
        return targets, get_metric("accuracy")
    return targets, get_metric(get_default_metric(targets, table))


def infer_aligned_objective(
    stage: Stage, table: pl.DataFrame, targets: Sequence[Target]
) -> Objective:
    """Return the stage's objective. If it predicts a binary target, it has its positive class."""
    objective = stage.infer_objective(table)
    if objective.kind != "binary":
        return objective
    for target in targets:
        is_target_column = to_expression(stage.target).meta.eq(pl.col(target.name))
        if is_target_column and objective.classes[::-1] == target.classes:
            return replace(objective, classes=target.classes)
    return objective


def _get_cost_metric(stack: StackConfig) -> Metric | None:
    """Return the metric that the costs of a `Cutoff` step imply, if there are any."""
    for step in stack.steps:
        if isinstance(step, Cutoff) and step.cost and min(step.cost) > 0:
            return get_metric(f"cost:{step.cost[0]}:{step.cost[1]}")
    return None


def _infer_task_from_stages(stack: StackConfig, table: pl.DataFrame) -> str | None:
    """Return the task that the stages' objectives imply, or None to infer it from the values."""
    target_name, final_step = next(iter(stack.final_step_by_target.items()))
    steps = stack.graph.get_ancestors(final_step)
    if stack.changes or any(step.decides for step in steps):
        return None
    stages = [
        step for step in steps if isinstance(step, Stage) and target_name in step.target_columns
    ]
    kinds = {stage.infer_objective(table).kind for stage in stages}
    if kinds in ({"binary"}, {"multiclass"}):
        predicts_column = any(isinstance(stage.target, str) for stage in stages)
        return kinds.pop() if predicts_column and len(stack.final_step_by_target) == 1 else None
    if kinds <= {"regression", "absolute"} or kinds == {"gamma"}:
        return "regression"
    return "count" if kinds == {"poisson"} else "amount"
