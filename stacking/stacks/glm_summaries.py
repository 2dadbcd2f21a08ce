"""The inference tables and notes of the final GLMs, which a saved model keeps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stacking.core.errors import format_values
from stacking.core.threads import limit_native_threads
from stacking.inference.predictor import FoldState
from stacking.learners.base import LabelledData
from stacking.learners.glm.formula import parse_formula
from stacking.learners.glm.inference import summarise_glm
from stacking.learners.glm.model import GLMModel
from stacking.stacks.training_result import TrainingResult
from stacking.steps.calibration import Rescale
from stacking.steps.stage import Stage
from stacking.tables.validation import get_numeric_column
from stacking.training.time_budget import TimeBudget

_MAX_IMBALANCE = 0.02  # as a share of the predicted total


def add_glm_summaries(
    fold_states: Sequence[FoldState], result: TrainingResult, budget: TimeBudget | None
) -> Sequence[FoldState]:
    """Return the final states, with a summary in the model of each GLM stage.

    The drop-one tests are omitted if less of `budget` remains than the stage's fits have taken.
    """
    stages = [stage for stage in result.stack.stages if stage.is_single_glm]
    if not stages:
        return fold_states
    (fold_state,) = map(dict, fold_states)
    for stage in stages:
        state = fold_state[stage.name]
        (model,) = state.models
        # A stage with constant labels has a constant model.
        if not isinstance(model, GLMModel):
            continue
        data, exposure = _load_training_rows(stage, result)
        fit_seconds = result.seconds[f"{stage.name}.{stage.learners[0].name}"]
        has_time = budget is None or budget.remaining_seconds > fit_seconds
        with limit_native_threads():
            summary = summarise_glm(model, data, exposure, includes_drop_one=has_time)
        fold_state[stage.name] = replace(state, models=(replace(model, summary=summary),))
    return [fold_state]


def describe_glms(result: TrainingResult, fold_state: FoldState) -> list[str]:
    """Return notes on the factors that the final GLMs leave out, and on their loadings."""
    stack = result.stack
    stages = [stage for stage in stack.stages if stage.is_single_glm]
    if not stages:
        return []
    notes = []
    for stage in stages:
        state = fold_state[stage.name]
        if not isinstance(state.models[0], GLMModel) or stage.uses:
            continue
        fitted_names = {name for term in state.models[0].terms for name in term.columns}
        terms = parse_formula(stage.learners[0].formula, state.feature_names)
        names = dict.fromkeys(term[0].column for term in terms)
        if dropped_names := [name for name in names if name not in fitted_names]:
            notes.append(
                f"The GLM {stage.name!r} found no credible effect of "
                f"{format_values(dropped_names, 8)}. To include a factor, name it in the formula."
            )
    loadings = [
        f"{fold_state[step.name]:.4f} ({step.name!r})"
        for step in stack.steps
        if isinstance(step, Rescale)
    ]
    if loadings:
        notes.append(f"Loading to the observed total: {' × '.join(loadings)}.")
    return notes + _describe_imbalance(result, fold_state)


def _describe_imbalance(result: TrainingResult, fold_state: FoldState) -> list[str]:
    """Return a note if a tariff's prices of the training rows miss their observed total."""
    steps = result.stack.steps
    loading = steps[-1]
    has_only_glms = all(stage.is_single_glm for stage in result.stack.stages)
    if not (isinstance(loading, Rescale) and has_only_glms):
        return []
    dataset = result.dataset
    prices = dataset.predictor.apply_steps(steps, dataset.inputs, dataset.features, [fold_state])
    correction = replace(loading, of=loading.name).learn(prices, dataset.scorer)
    if abs(correction - 1) <= _MAX_IMBALANCE:
        return []
    return [
        f"The prices of the training rows sum to {1 / correction:.1%} of their observed total, "
        "because the loading is estimated on held-out rows. To balance the tariff on the training "
        f"rows, multiply its base rate by {correction:.4f}."
    ]


def _load_training_rows(stage: Stage, result: TrainingResult) -> tuple[LabelledData, np.ndarray]:
    """Return the rows of a stage's final fit with unnormalised weights, and their exposure."""
    dataset = result.dataset
    rows = np.arange(len(dataset.features))
    table = dataset.features
    if result.stack.graph.parents[stage.name]:
        rows = result.scored_rows
        table = result.features.with_columns(result.predictions)
    objective = dataset.objectives[stage.name]
    y, weight = stage.build_labels(table.with_columns(dataset.outcomes[rows]), objective)
    x = stage.build_input_matrix(
        dataset.shared.matrix.take_block(rows, dataset.stage_features[stage.name]),
        stage.build_upstream_matrix(table, objective),
    )
    data = LabelledData(x, y, weight * dataset.scorer.weight[rows], group=rows)
    exposure = get_numeric_column(table, stage.exposure) if stage.exposure else np.ones(len(rows))
    is_training_row = data.weight > 0
    return data.take_rows(is_training_row), exposure[is_training_row]
