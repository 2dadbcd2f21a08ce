"""The report's diagram and tables of a model's steps."""

import math
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from stacking.analysis.new_rows import NewRowResult
from stacking.analysis.stage_losses import compute_stage_loss
from stacking.core.errors import format_values
from stacking.learners.base import get_capabilities
from stacking.report.explanation_tables import build_contribution_tables, build_importance_tables
from stacking.scoring.predictions import (
    get_target_column,
)
from stacking.scoring.scorer import Scorer
from stacking.serialization.registry import get_stored_call
from stacking.stacks.config import StackConfig
from stacking.stacks.model import Model
from stacking.steps.base import Step
from stacking.steps.changes.repeat import Repeat
from stacking.steps.formula import Formula
from stacking.steps.select import Select
from stacking.steps.stage import Stage
from stacking.tables.categories import encode_categories

_MIN_IMPORTANCE_SECONDS = 1
# Contributions take about two seconds for a default model, and longer for the longest portfolio.
_MIN_CONTRIBUTION_SECONDS = 10
_VERDICT_COLUMN = "verdict"
_VERDICTS = {True: "better", False: "no better than a constant", None: ""}
_MAX_NAMED_MEMBER_COUNT = 5


def build_model_tables(
    model: Model, remaining_seconds: float = math.inf
) -> dict[str, pl.DataFrame]:
    """Return the tables that describe a fitted model, by name.

    The slowest ones are left out if a time limit has few `remaining_seconds`.
    """
    notes = []
    if _has_sample_weights(model.stack):
        notes.append(
            "Rows have sample weights. If these change the distribution of the target, "
            "predictions are weighted means."
        )
    tables = {
        "diagram": build_diagram(model),
        "stages": build_stage_table(model),
        "leaderboard": build_leaderboard_table(model),
        "times": build_time_table(model),
    }
    if model.stack.changes:
        tables["changes"] = build_change_table(model)
    if remaining_seconds < _MIN_IMPORTANCE_SECONDS:
        notes.append(
            "The time limit left no time for feature importance and contributions. Repeat the "
            "command to add them from the cached fits."
        )
    else:
        tables |= build_importance_tables(model, get_feature_based_stages(model))
    if remaining_seconds >= _MIN_CONTRIBUTION_SECONDS:
        tables |= build_contribution_tables(model)
    return tables | {"notes": pl.DataFrame({"note": notes}, {"note": pl.String})}


def _has_sample_weights(stack: StackConfig) -> bool:
    # A gamma stage's weight is a claim count, with which it still predicts the mean claim size.
    return bool(stack.weight) or any(
        stage.weight is not None and stage.objective != "gamma" for stage in stack.stages
    )


def get_feature_based_stages(model: Model) -> list[Stage]:
    """Return the stages, except those whose members all predict a constant."""
    return [
        stage
        for stage in model.stack.stages
        if any(get_capabilities(learner).uses_features for learner in stage.members.values())
    ]


def build_diagram(model: Model) -> pl.DataFrame:
    """Return a row per step. Its `depth` is greater than those of all the steps that it reads."""
    depths: dict[str, int] = {}
    records = []
    for step in model.stack.steps:
        parent_names = model.stack.graph.parents[step.name]
        depths[step.name] = 1 + max((depths[name] for name in parent_names), default=0)
        records.append(
            {
                "depth": depths[step.name],
                "name": step.name,
                "type_name": type(step).__name__,
                "parent_names": list(parent_names),
                "description": _describe_step(model, step),
            }
        )
    table = pl.DataFrame(records, schema_overrides={"parent_names": pl.List(pl.String)})
    return table.sort("depth", maintain_order=True)


def _describe_step(model: Model, step: Step) -> str:
    states = [fold_state[step.name] for fold_state in model.fold_states]
    fold_count = len(model.training_result.dataset.fold_plan.final_keys)
    if isinstance(step, Stage):
        names = list(_get_member_weights(model, step))
        return _abbreviate(names, " + ")
    if isinstance(step, Select):
        return f"selected {_format_state_counts(states, fold_count)}"
    if isinstance(step, Repeat):
        return f"rounds: {_format_state_counts(states, fold_count)}"
    if isinstance(states[0], float):  # a scale factor
        return f"× {np.mean(states):.3g}"
    if isinstance(step, Formula) and (call := get_stored_call(step.expression)):
        return call.function_name.replace("_", " ")
    return ""


def _format_state_counts(states: list[object], fold_count: int) -> str:
    """Count the states of the `fold_count` outer folds. Further states are those of refits."""
    counts = Counter(states[:fold_count]).most_common()
    text = ", ".join(f"{state} ({count} of {fold_count})" for state, count in counts)
    return f"{text}; on all rows: {states[-1]}" if len(states) > fold_count else text


def _get_member_weights(model: Model, stage: Stage) -> dict[str, float]:
    """Return the mean weight of each member that has one, largest first."""
    states = [fold_state[stage.name] for fold_state in model.fold_states]
    mean_weights = np.mean([state.member_weights for state in states], axis=0).tolist()
    members = sorted(zip(stage.members, mean_weights, strict=True), key=lambda item: -item[1])
    return {name: weight for name, weight in members if weight}


def _abbreviate(items: list[str], separator: str) -> str:
    text = separator.join(items[:_MAX_NAMED_MEMBER_COUNT])
    omitted_count = len(items) - _MAX_NAMED_MEMBER_COUNT
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def build_leaderboard_table(model: Model) -> pl.DataFrame:
    """Return the leaderboard without constant stages, with each stage's largest weights first."""
    stage_names = [stage.name for stage in get_feature_based_stages(model)]
    return (
        model.training_result.leaderboard.filter(pl.col("stage").is_in(stage_names))
        .sort(
            pl.col("stage").cast(pl.Enum(stage_names)),
            -pl.col("weight"),
            pl.col("score").is_null(),
            maintain_order=True,
        )
        .with_columns(pl.col("weight").round(3), pl.col("fit_seconds").round(1))
        .select(pl.exclude("settings"), "settings")
    )


def build_stage_table(model: Model) -> pl.DataFrame:
    """Return each stage's row count, out-of-fold loss, mean member weights and CPU time."""
    result = model.training_result
    table = result.features.with_columns(*result.outcomes, *result.predictions)
    records = []
    for stage in get_feature_based_stages(model):
        weights = [
            f"{name} {value:.0%}" for name, value in _get_member_weights(model, stage).items()
        ]
        seconds = sum(result.seconds.get(f"{stage.name}.{name}", 0) for name in stage.members)
        records.append(
            _describe_stage_loss(model, stage, table, result.scorer)
            | {"member weights": _abbreviate(weights, ", "), "CPU seconds": round(seconds, 1)}
        )
    return pl.DataFrame(records, infer_schema_length=None)


def build_new_row_stage_table(model: Model, result: NewRowResult) -> pl.DataFrame:
    """Return the row count and loss of each stage whose labels the new rows have."""
    records = [
        _describe_stage_loss(model, stage, result.table, result.evaluation.scored.scorer)
        for stage in get_feature_based_stages(model)
        if set(stage.learns_from) <= set(result.table.columns)
    ]
    return pl.DataFrame(records, infer_schema_length=None)


def _describe_stage_loss(
    model: Model, stage: Stage, table: pl.DataFrame, scorer: Scorer
) -> dict[str, object]:
    objective = model.fold_states[0][stage.name].objective
    loss = compute_stage_loss(stage, objective, table, scorer)
    reduction = None
    if loss.reduction is not None:
        reduction = f"{loss.reduction:.1%}"
        if loss.reduction_se is not None:
            reduction += f" ± {loss.reduction_se:.1%}"
    return {
        "stage": stage.name,
        "objective": objective.kind,
        "rows": loss.row_count,
        "loss": loss.loss,
        "reduction from a constant": reduction,
        _VERDICT_COLUMN: _VERDICTS[loss.is_better_than_constant],
    }


def describe_weak_stages(stage_table: pl.DataFrame) -> list[str]:
    """Return a warning that names the stages that are no better than a constant, if any."""
    if stage_table.is_empty():
        return []
    names = stage_table.filter(pl.col(_VERDICT_COLUMN) == _VERDICTS[False])["stage"]
    if names.is_empty():
        return []
    subject = "The stage {} is" if len(names) == 1 else "The stages {} are"
    return [
        f"{subject.format(format_values(names))} no better than a constant on held-out rows: "
        "the reduction of the loss is below two standard errors."
    ]


def build_time_table(model: Model) -> pl.DataFrame:
    """Return the CPU time of each learner and of the encoders, summed over the stages."""
    constant_member_names = {
        name
        for stage in model.stack.stages
        for name, learner in stage.members.items()
        if not get_capabilities(learner).uses_features
    }
    totals: dict[str, float] = defaultdict(float)
    for key, seconds in model.training_result.seconds.items():
        component_name = key.rpartition(".")[2]
        if component_name not in constant_member_names:
            totals[component_name] += seconds
    names = sorted(totals, key=lambda name: -totals[name])
    return pl.DataFrame(
        {"component": names, "CPU seconds": [round(totals[name], 1) for name in names]}
    )


def build_change_table(model: Model) -> pl.DataFrame:
    """Count the predictions that differ from the current value, per layer and target."""
    result = model.training_result
    layers = {**(model.stack.layers or {}), "final": model.stack.step_names[-1]}
    records = []
    for label, step_name in layers.items():
        for target, y_true in zip(model.targets, result.scorer.truths, strict=True):
            current_codes = encode_categories(result.features[str(target.current)], target.classes)
            prediction = get_target_column(target, result.predictions[str(step_name)])
            y_pred = encode_categories(prediction, target.classes)
            is_changed = y_pred != current_codes
            records.append(
                {
                    "layer": label,
                    "target": target.name,
                    "changed": int(is_changed.sum()),
                    "errors corrected": int((is_changed & (y_pred == y_true)).sum()),
                    "errors introduced": int((is_changed & (current_codes == y_true)).sum()),
                }
            )
    return pl.DataFrame(records).filter(pl.col("changed") > 0)
